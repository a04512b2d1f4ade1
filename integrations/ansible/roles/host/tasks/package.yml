- name: Copy the package
  ansible.builtin.copy:
    src: "{{ rdmactl_package }}"
    dest: /var/cache/rdmactl/
    owner: root
    group: root
    mode: "0644"
    directory_mode: "0755"

# ansible.builtin.apt would first have to fetch python3-apt.
- name: Install the .deb
  ansible.builtin.command:
    argv: [apt-get, install, --yes, "/var/cache/rdmactl/{{ rdmactl_package | basename }}"]
  environment: {DEBIAN_FRONTEND: noninteractive, LC_ALL: C}
  register: rdmactl_apt
  changed_when: "'Setting up' in rdmactl_apt.stdout"
  when: rdmactl_package.endswith('.deb')

- name: Install the .rpm
  ansible.builtin.dnf:
    name: "/var/cache/rdmactl/{{ rdmactl_package | basename }}"
    disable_gpg_check: true
  when: not rdmactl_package.endswith('.deb') and not ansible_check_mode
