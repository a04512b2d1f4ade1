//! Selectors, expectations and the settings of hardware hosts.
