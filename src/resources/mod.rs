//! One folder for each kind: its spec, observation, planning and operations. Kinds never import
//! each other.

pub mod common;
pub mod flows;
pub mod libfabric;
pub mod system;
pub mod ucx;
pub mod urma;
