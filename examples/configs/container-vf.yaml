# One apply takes an adapter from no virtual functions to one that is ready in a container.
# The namespace must exist: `ip netns add job1`. Linux changes the netns mode only while there is no
# other namespace, so on a running host add `persist: true` and reboot once.
# `revert` deletes the virtual functions, so it needs --allow-disruption.
system: {netns-mode: exclusive}

adapters:
  uplink:
    match: {pci: "0000:02:00.0"}
    max-read-request: 4096
    eswitch: legacy

interfaces:
  uplink:
    match: {pci: "0000:02:00.0"}
    state: up
    mtu: 4200
    sriov:
      vfs: 2
      each: {spoof-check: true}
      functions:
        0: {mac: "02:00:00:00:01:00", vlan-id: 100}
  # It goes with its device, and is set up in the namespace.
  job:
    match: {device: {ref: job}}
    name: net1
    state: up
    addresses: [192.0.2.10/24]

devices:
  job:
    match: {parent: {ref: uplink}, vf: 0}
    namespace: job1
    mtu: 4096
