//! What several kinds share. It is not a kind, and imports none.

pub mod any_of;
pub mod block;
pub mod comparison;
pub mod file;
pub mod function;
pub mod host_pattern;
pub mod indexed;
pub mod level;
pub mod pattern;
pub mod reference;
pub mod value;
