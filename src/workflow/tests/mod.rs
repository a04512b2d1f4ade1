//! Tests that need the inside of the crate.

mod formats;
mod kernel_model;
mod properties;
