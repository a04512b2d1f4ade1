//! Modules, interfaces and Soft-RoCE devices.
