//! The data path, through `rdmactl probe`.
