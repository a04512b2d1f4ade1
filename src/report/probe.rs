//! What `probe` found, as text.
