//! What several kinds share. It is not a kind, and imports none.

pub mod file;
pub mod pattern;
