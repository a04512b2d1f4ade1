# Checks many hosts against one config, and against each other. It changes no host.
#
#   ansible-playbook -i INVENTORY --become rdmactl.rdma.fleet_check -e rdmactl_config_file=$PWD/fleet.yaml
#
# rdmactl_hosts       The hosts to check (default: all).
# rdmactl_snapshots   The controller's folder for INVENTORY_HOSTNAME.json (default: ./rdmactl-snapshots).
# rdmactl_executable, rdmactl_controller_executable   rdmactl on the hosts, and on the controller.
# rdmactl_root        A captured tree to read in place of a host.
- name: Check the fleet's RDMA configuration
  hosts: "{{ rdmactl_hosts | default('all') }}"
  gather_facts: false
  check_mode: false
  vars:
    rdmactl_folder: "{{ rdmactl_snapshots | default('rdmactl-snapshots') | realpath }}"
  tasks:
    # The role installs a lone binary in /usr/local/bin, which sudo leaves out of PATH on RHEL.
    # Ansible would paste $PATH into the script's text, but leaves ${PATH-} to the shell.
    - name: Take a snapshot
      ansible.builtin.command:
        argv: >-
          {{ ['sh', '-c', 'PATH=/usr/local/bin:${PATH-} exec "$0" "$@"',
              rdmactl_executable | default('rdmactl'), 'snapshot']
             + (['--root', rdmactl_root] if rdmactl_root is defined else []) }}
      register: rdmactl_snapshot
      changed_when: false

    - name: Work on the controller
      delegate_to: localhost
      become: false
      block:
        - name: Make the folder for snapshots
          ansible.builtin.file: {path: "{{ rdmactl_folder }}", state: directory}
          run_once: true
          changed_when: false

        - name: Save the snapshot
          ansible.builtin.copy:
            content: "{{ rdmactl_snapshot.stdout | string }}"
            dest: "{{ rdmactl_folder }}/{{ inventory_hostname }}.json"
            mode: "0600"
          diff: false
          changed_when: false

        # Only hosts that answered in this run count, so that an old snapshot cannot pass for a new one.
        - name: Check the snapshots together
          ansible.builtin.command:
            chdir: "{{ rdmactl_folder }}"
            argv: >-
              {{ [rdmactl_controller_executable | default('rdmactl'), 'check',
                  '--file', rdmactl_config_file | realpath, '--from']
                 + ansible_play_hosts | map('regex_replace', '^(.+)$', './\1.json') | list }}
          run_once: true
          register: rdmactl_fleet
          changed_when: false
          failed_when: false

        - name: Report
          ansible.builtin.debug:
            msg: "{{ rdmactl_fleet.stdout_lines | default([rdmactl_fleet.msg]) + rdmactl_fleet.stderr_lines | default([]) }}"
          run_once: true
          failed_when: rdmactl_fleet.rc != 0
