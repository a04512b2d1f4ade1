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
    argv:
      - apt-get
      - install
      - --yes
      - --allow-downgrades
      - --option=DPkg::Lock::Timeout=60
      - /var/cache/rdmactl/{{ rdmactl_package | basename }}
  environment: {DEBIAN_FRONTEND: noninteractive, LC_ALL: C}
  register: rdmactl_apt
  changed_when: "'Setting up' in rdmactl_apt.stdout"
  when: rdmactl_package.endswith('.deb')

# ansible.builtin.dnf skips an older package, and fails on RHEL 8 from ansible-core 2.17. SUSE has no dnf.
- name: Install the .rpm
  ansible.builtin.command:
    argv:
      - sh
      - -c
      - |
        if command -v dnf >/dev/null; then
          exec dnf install --assumeyes --setopt=localpkg_gpgcheck=0 "$0"
        elif command -v zypper >/dev/null; then
          exec zypper --non-interactive install --allow-unsigned-rpm --oldpackage "$0"
        fi
        echo 'this host has neither dnf nor zypper; give it a .deb, or set rdmactl_binary' >&2
        exit 1
      - /var/cache/rdmactl/{{ rdmactl_package | basename }}
  environment: {LC_ALL: C}
  register: rdmactl_rpm
  changed_when: rdmactl_rpm.rc in [0, 106] and 'Nothing to do' not in rdmactl_rpm.stdout + rdmactl_rpm.stderr
  # zypper exits 106 when it succeeded, but had to skip a repository.
  failed_when: rdmactl_rpm.rc not in [0, 106]
  when: not rdmactl_package.endswith('.deb') and not ansible_check_mode
