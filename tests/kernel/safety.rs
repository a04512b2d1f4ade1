//! Guards, the lock, saved plans, confirmation and revert.
