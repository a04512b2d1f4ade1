//! A host as a config.
