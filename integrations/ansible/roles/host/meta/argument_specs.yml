argument_specs:
  main:
    short_description: Install rdmactl, and apply a config
    description: Without I(rdmactl_package) or I(rdmactl_binary), rdmactl must be on the host already.
    options:
      rdmactl_package: {type: path, description: A .deb or an .rpm on the controller.}
      rdmactl_binary: {type: path, description: A lone binary on the controller.}
      rdmactl_executable: {type: str, description: Where rdmactl is on the host.}
      rdmactl_config: {type: raw, description: "The config, as text or as a mapping."}
      rdmactl_config_file: {type: path, description: A config file on the controller.}
      rdmactl_prune: {type: bool, default: false, description: Delete what is no longer declared.}
      rdmactl_allow_disruption: {type: bool, default: false, description: Allow actions that cut off users.}
      rdmactl_wait: {type: str, description: "How long to wait for interfaces, ports and GIDs."}
      rdmactl_confirm_within:
        type: str
        description: Undo the apply unless the role can connect again and confirm it within this time.
      rdmactl_root: {type: path, description: "In check mode, a captured tree to plan against."}
