# One task, as Ansible is slow under emulation. Only for the guest.
- hosts: localhost
  gather_facts: false
  vars:
    ansible_python_interpreter: /usr/bin/python3
    configs:
      first: &rxe {devices: {rxe2: {type: rxe, netdev: eth0, mtu: 4096}}}
      again: *rxe
      blocked: "interfaces: {eth0: {mtu: 1500}, eth9: {mtu: 9000}}"
      octal: {interfaces: {eth0: {coalesce: {rx-usecs: 010}}}}
  tasks:
    - rdmactl.rdma.apply:
        config: "{{ configs[item] }}"
      loop: [first, again, blocked, octal]
