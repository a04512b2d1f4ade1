//! The library under the `rdmactl` command.
#![allow(dead_code, unused_imports)]

mod model;
mod resources;
mod sys;
