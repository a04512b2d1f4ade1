# Runs in check mode, against captured trees.
- hosts: localhost
  gather_facts: false
  module_defaults:
    rdmactl.rdma.apply: &where {executable: "{{ rdmactl }}", root: "{{ trees }}/soft-roce"}
    rdmactl.rdma.facts: *where
  tasks:
    - name: A host in sync is unchanged
      rdmactl.rdma.apply:
        config: {devices: {rxe0: {type: rxe, netdev: eth0, mtu: 4096, optional: yes}}}
      register: result
      failed_when: result is failed or result is changed or result.status != 'in_sync'

    - name: Text is merged over the host's files, and keeps what was typed
      rdmactl.rdma.apply:
        paths: ["{{ examples }}/soft-roce.yaml"]
        config: |
          owner: 1.20
          persist: on
          interfaces: {eth2: {mtu: 9000}}
      register: result
      failed_when: >-
        result is failed or result is not changed
        or 'file//etc/rdmactl/persisted/1.20.yaml' not in result.actions | map(attribute='resource')
        or '+  rxe0:' not in result.diff | string

    - name: A file comes from the controller
      rdmactl.rdma.apply: {src: "{{ examples }}/soft-roce.yaml", root: "{{ trees }}/bare"}
      register: result
      failed_when: result is failed or 'device/rxe0' not in result.actions | map(attribute='resource')

    - name: What is excluded is no change, and health that is unknown is no failure
      rdmactl.rdma.apply:
        config: {interfaces: {eth2: {mtu: 9000}}, devices: {rxe0: {expect: {numa: 0, pkeys: [0xffff]}}}}
        exclude: [interface/eth2]
      register: result
      failed_when: result is failed or result is changed or result.status != 'unknown'

    - name: What cannot be applied fails, with its cause
      rdmactl.rdma.apply: {config: "{{ item.config }}"}
      register: result
      failed_when: result is not failed or result is changed or item.causes | reject('in', result.msg) | list | length > 0
      loop:
        - {config: "devices: {rxe1: {type: rxe, netdev: eth0.100}}", causes: [rxe-on-vlan, "<stdin>:1"]}
        - {config: "devices: {rxe0: {state: absent}}", causes: [allow_disruption]}
        - {config: "devises: {}", causes: [devices]}
        - {config: "", causes: [empty]}
        - config:
            libfabric: {version: 1.20}
            ucx: {settings: {UCX_A: on}}
            interfaces: {no: {mtu: 1500}, lab: {match: {mac: 525400123456}}}
          causes: [libfabric.version, ucx.settings.UCX_A, interfaces.false.mtu, interfaces.lab.match.mac]

    - name: A number that was read in base 8 fails
      rdmactl.rdma.apply:
        config: {interfaces: {eth2: {mtu: 01500}}}
      register: result
      ignore_errors: true
    - ansible.builtin.assert: {that: "'read 01500' in result.msg"}

    - rdmactl.rdma.facts:
    - ansible.builtin.assert:
        that: ansible_facts.rdmactl.devices | map(attribute='name') | list == ['rxe0']

    - name: The role plans the copy of a package
      ansible.builtin.include_role: {name: rdmactl.rdma.host}
      vars: {rdmactl_package: "{{ work }}/rdmactl.deb"}

    - name: The role applies its config
      ansible.builtin.import_role: {name: rdmactl.rdma.host}
      vars:
        rdmactl_executable: "{{ rdmactl }}"
        rdmactl_root: "{{ trees }}/bare"
        rdmactl_config: {interfaces: {eth1: {mtu: 3000}}}
    - ansible.builtin.assert: {that: rdmactl_result is changed}

    - name: The role plans the install, and does not call what is not there yet
      ansible.builtin.import_role: {name: rdmactl.rdma.host}
      vars:
        rdmactl_binary: "{{ rdmactl }}"
        rdmactl_executable: "{{ work }}/rdmactl"
        rdmactl_root: "{{ trees }}/bare"
        rdmactl_config: {persist: true}
    - ansible.builtin.assert: {that: [rdmactl_binary_copy is changed, rdmactl_result is skipped]}
