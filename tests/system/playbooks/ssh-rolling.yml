# Only for the guests. node2's config takes down the link that Ansible comes through.
- hosts: all
  gather_facts: false
  serial: "{{ batch }}"
  vars:
    is_cut_off: "{{ inventory_hostname == 'node2' }}"
  roles:
    - role: rdmactl.rdma.host
      rdmactl_allow_disruption: true
      rdmactl_confirm_within: "{{ '2s' if is_cut_off else '5m' }}"
      rdmactl_config: |
        interfaces: {eth0: {state: {{ 'down' if is_cut_off else 'up' }} }}
        devices: {rxe0: {type: rxe, netdev: eth1, mtu: 4096}}
