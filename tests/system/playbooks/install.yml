# Each host has a PATH of its own, which tests/system/ansible-install fills.
- hosts: all
  gather_facts: false
  environment: {PATH: "{{ work }}/{{ inventory_hostname }}/bin"}
  vars:
    rdmactl_package: "{{ work }}/RPMS/noarch/rdmactl-{{ version }}-1.noarch.rpm"
  tasks:
    - {ansible.builtin.include_role: {name: rdmactl.rdma.host}, vars: {version: 2}}
    - ansible.builtin.set_fact: {first: "{{ rdmactl_rpm is changed }}"}
    - {ansible.builtin.include_role: {name: rdmactl.rdma.host}, vars: {version: 2}}
    - ansible.builtin.set_fact: {again: "{{ rdmactl_rpm is changed }}"}
    - {ansible.builtin.include_role: {name: rdmactl.rdma.host}, vars: {version: 1}}
    - ansible.builtin.debug:
        msg: "{{ inventory_hostname }} changed: {{ first }} {{ again }} {{ rdmactl_rpm is changed }}"
