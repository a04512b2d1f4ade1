//! Tests that need the inside of the crate.

mod kernel_model;
mod properties;
