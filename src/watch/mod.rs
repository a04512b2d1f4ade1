//! Staying resident, and converging on events.
