//! The format number that all stored data carries.

use serde::Deserialize;

use crate::model::Failure;

/// Reads the number alone, as the rest of a later format may not parse.
pub fn format_of(json: &[u8]) -> Result<u32, Failure> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    Ok(serde_json::from_slice::<Versioned>(json)?.format)
}

/// Refuses stored data that a later release wrote.
pub fn check_format(found: u32, known: u32) -> Result<(), Failure> {
    if (1..=known).contains(&found) {
        return Ok(());
    }
    Err(Failure::new(format!("it has format {found}, and this rdmactl reads up to {known}"))
        .hint("use the release of rdmactl that wrote it, or a later one"))
}
