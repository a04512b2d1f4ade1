galaxy_info:
  author: The rdmactl maintainers
  description: Install rdmactl, and apply a config
  license: MIT OR Apache-2.0
  min_ansible_version: "2.14"
