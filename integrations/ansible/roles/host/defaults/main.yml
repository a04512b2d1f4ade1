rdmactl_prune: false
rdmactl_allow_disruption: false
rdmactl_executable: "{{ '/usr/local/bin/rdmactl' if rdmactl_binary is defined else 'rdmactl' }}"
