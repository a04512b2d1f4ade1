//! Rollback and recovery after a fault at each step of an apply.
