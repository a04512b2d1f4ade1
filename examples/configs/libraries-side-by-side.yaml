# A program that loads two libfabrics by path, and needs an exact major.minor of each.
# This only checks; it never changes the host.
version: 1

libfabric:
  also:
    - {path: /opt/cdi/lib/libfabric.so.1, version: "1.9"}
    - {path: /opt/cdi/lib-new/libfabric.so.1, version: "1.15"}
