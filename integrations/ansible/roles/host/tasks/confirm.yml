# A connection that was open before the apply does not show that the host takes new ones.
- name: Close the connection
  ansible.builtin.meta: reset_connection

- name: Confirm the apply
  ansible.builtin.command:
    argv: [sh, -c, 'PATH=/usr/local/bin:${PATH-} exec "$0" confirm', "{{ rdmactl_executable }}"]
  changed_when: false
