//! libibverbs, loaded in a child process.

mod abi;
mod device;
mod environment;
#[cfg(test)]
mod layout;
mod library;
mod query;

pub use query::{Report, query};

use super::child;

/// Performs the named child task, if it is one of this module's.
pub fn serve(name: &str) {
    child::serve::<query::Query>(name);
}
