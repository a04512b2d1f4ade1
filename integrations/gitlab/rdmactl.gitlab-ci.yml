# Include this file, and extend its jobs. They need rdmactl on the runner's PATH.

# Gives the job the device rxe0. It needs root or sudo on the host itself: a shell or a VM executor.
.rdmactl-soft-roce:
  variables:
    # Empty means the interface of the default route.
    RDMACTL_INTERFACE: ""
  before_script:
    - |
      set -e
      sudo=$([ "$(id -u)" = 0 ] || echo sudo)
      rdmactl=$(command -v rdmactl)
      interface=${RDMACTL_INTERFACE:-$(awk '$2 == "00000000" && $8 == "00000000" {print $1; exit}' /proc/net/route)}
      echo "devices: {rxe0: {type: rxe, netdev: '$interface'}}" | $sudo "$rdmactl" apply --yes --wait 30s -f -
      $sudo "$rdmactl" probe rxe0

# Fails when the runner has drifted from RDMACTL_CONFIG, and shows each difference as a failed test.
.rdmactl-drift:
  variables:
    RDMACTL_CONFIG: rdma.yaml
  script:
    - |
      rdmactl check -f "$RDMACTL_CONFIG" --format junit >rdmactl.xml || true
      rdmactl check -f "$RDMACTL_CONFIG"
  artifacts:
    when: always
    reports:
      junit: rdmactl.xml
