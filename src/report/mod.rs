//! Renderings of results. They return text, and print nothing.

pub mod brief;
pub mod check;
pub mod counters;
pub mod doctor;
pub mod dot;
pub mod explanations;
pub mod findings;
pub mod flows;
pub mod history;
pub mod json;
pub mod libraries;
mod metrics;
pub mod plan;
pub mod probe;
mod qos;
pub mod rxe;
pub mod schema;
pub mod status;
mod style;
pub mod table;
pub mod topology;

pub type Verdict = crate::engine::Verdict<crate::catalog::Operation>;
