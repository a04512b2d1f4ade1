//! libfabric, UCX and URMA.
