//! Convergence on events, through `rdmactl watch`.
