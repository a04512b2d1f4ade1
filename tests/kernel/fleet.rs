//! Expectations, export, snapshots and doctor.
