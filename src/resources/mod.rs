//! One folder for each kind: its spec, observation, planning and operations. Kinds never import
//! each other.

pub mod adapters;
pub mod common;
pub mod devices;
pub mod flows;
pub mod interfaces;
pub mod libfabric;
pub mod modules;
pub mod nccl;
pub mod persist;
pub mod platform;
pub mod system;
pub mod ucx;
pub mod urma;
