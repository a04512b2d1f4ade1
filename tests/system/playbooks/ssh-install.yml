# Only for the guests.
- hosts: all
  gather_facts: false
  roles: [rdmactl.rdma.host]
  tasks:
    - rdmactl.rdma.apply:
        config: "interfaces: {eth1: {mtu: 2000}}"
      async: 120
      poll: 2
      register: result
    - ansible.builtin.assert:
        that: [result is changed, result.ansible_job_id is defined, "result.actions[0].resource == 'interface/eth1'"]
