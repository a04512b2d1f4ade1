#cloud-config
# Installs rdmactl and applies a config at first boot. `persist: true` takes care of later boots.
# Set the package's URL and SHA-256 below, or use an image that has rdmactl.

write_files:
  - path: /etc/rdmactl/host.yaml
    permissions: "0644"
    # Keep this a literal block: cloud-init would read `on`, `1.20` and all-digit MACs as YAML 1.1 does.
    content: |
      persist: true
      devices:
        rxe0: {type: rxe, netdev: eth0}

runcmd:
  - |
    set -e
    url=https://example.org/rdmactl.deb
    sha256=PUT-THE-SHA256-HERE
    if ! command -v rdmactl; then
      /usr/lib/apt/apt-helper download-file "$url" /var/cache/apt/archives/rdmactl.deb "SHA256:$sha256"
      DEBIAN_FRONTEND=noninteractive apt-get install --yes /var/cache/apt/archives/rdmactl.deb
    fi
    rdmactl apply --yes --wait 60s
