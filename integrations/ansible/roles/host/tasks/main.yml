- name: Install the package
  ansible.builtin.include_tasks: package.yml
  when: rdmactl_package is defined

- name: Install the binary
  ansible.builtin.copy:
    src: "{{ rdmactl_binary }}"
    dest: "{{ rdmactl_executable }}"
    owner: root
    group: root
    mode: "0755"
  register: rdmactl_binary_copy
  when: rdmactl_binary is defined

# Ansible would paste $PATH into the script's text, but leaves ${PATH-} to the shell.
- name: Look for rdmactl, which check mode has not installed
  ansible.builtin.command:
    argv: [sh, -c, 'PATH=/usr/local/bin:${PATH-} command -v "$0"', "{{ rdmactl_executable }}"]
  register: rdmactl_search
  check_mode: false
  changed_when: false
  failed_when: false
  when: ansible_check_mode and (rdmactl_package is defined or rdmactl_binary is defined)

- name: Apply the config
  rdmactl.rdma.apply:
    config: "{{ rdmactl_config | default(omit) }}"
    src: "{{ rdmactl_config_file | default(omit) }}"
    prune: "{{ rdmactl_prune }}"
    allow_disruption: "{{ rdmactl_allow_disruption }}"
    wait: "{{ rdmactl_wait | default(omit) }}"
    confirm_within: "{{ rdmactl_confirm_within | default(omit) }}"
    root: "{{ rdmactl_root | default(omit) }}"
    executable: "{{ rdmactl_executable }}"
  register: rdmactl_result
  when:
    - rdmactl_config is defined or rdmactl_config_file is defined
    - rdmactl_search.rc | default(0) == 0

- name: Keep the apply, if the host still answers
  ansible.builtin.include_tasks: confirm.yml
  when:
    - rdmactl_confirm_within is defined and not ansible_check_mode
    - rdmactl_result.actions | default([]) | length > 0

# A package does this by itself. The former binary may not read what the new one persists.
- name: Restart the service on a new binary
  ansible.builtin.shell: >-
    [ ! -d /run/rdmactl-service ] || systemctl try-restart rdmactl.service
  when: rdmactl_binary_copy is changed
  changed_when: true
