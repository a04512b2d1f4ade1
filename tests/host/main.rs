//! Tests that need no RDMA kernel: they run rdmactl on configs and captured trees.

mod support;
