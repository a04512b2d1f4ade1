//! Tests that need no RDMA kernel: they run rdmactl on configs and captured trees.

mod fleet;
mod flows;
mod persistence;
mod probe;
mod settings;
mod support;
