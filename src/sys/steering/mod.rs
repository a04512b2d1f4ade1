//! Traffic control over route netlink.
