//! Tests that need no RDMA kernel: they run rdmactl on configs and captured trees.

mod adapters;
mod architecture;
mod config;
mod fleet;
mod flows;
mod health;
mod libraries;
mod manual;
mod persistence;
mod plans;
mod probe;
mod rails;
mod schema;
mod settings;
mod sizes;
mod support;
mod wording;
