//! Foreign libraries: finding them as the loader does, and questioning them in a child process.

pub mod cache;
mod child;
pub mod elf;
pub mod fabric;
pub mod glob;
mod library;
pub mod loader;
mod probe;
pub mod trust;
pub mod ucx;
pub mod urma;

pub use library::{Library, check_path, in_parallel};
pub use probe::{LoadError, Probe};

/// Performs the named child task, if it is one of this module's.
pub fn serve(name: &str) {
    super::child::serve::<fabric::Inspect>(name);
    super::child::serve::<fabric::LoadTogether>(name);
    super::child::serve::<ucx::Inspect>(name);
    super::child::serve::<urma::Inspect>(name);
}
