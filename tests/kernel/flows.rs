//! Flow rules, against real traffic.
