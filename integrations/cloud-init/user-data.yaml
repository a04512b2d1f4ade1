#cloud-config
# Installs rdmactl and applies a config at first boot. `persist: true` takes care of later boots.
# Set the URL and SHA-256 of the .deb or the .rpm below, or use an image that has rdmactl.
# The kernel must offer rdma_rxe. Ubuntu's for AWS does; Ubuntu's for Azure and Debian's cloud kernel do not.

# Stock images come without package lists.
package_update: true

write_files:
  - path: /etc/rdmactl/host.yaml
    permissions: "0644"
    # Keep this a literal block: cloud-init would read `on`, `1.20` and all-digit MACs as YAML 1.1 does.
    content: |
      persist: true
      devices:
        # The interface is eth0, ens5 or enp1s0, depending on the image and the machine.
        soft-roce: {type: rxe, netdev: "e*", name: "rxe_{netdev}"}

runcmd:
  - |
    set -e
    url=https://example.org/rdmactl.deb
    sha256=PUT-THE-SHA256-HERE

    if command -v apt-get >/dev/null; then
      package=rdmactl.deb libraries='ibverbs-providers librdmacm1' modules=linux-modules-extra-$(uname -r)
      download() { /usr/lib/apt/apt-helper download-file "$url" "$1" "SHA256:$sha256"; }
      add() { DEBIAN_FRONTEND=noninteractive apt-get install --yes -o DPkg::Lock::Timeout=300 "$@"; }
    elif command -v dnf >/dev/null; then
      package=rdmactl.rpm libraries='libibverbs librdmacm' modules=kernel-modules-extra-$(uname -r)
      download() { curl -fsSL -o "$1" "$url" && echo "$sha256  $1" | sha256sum --check; }
      add() { dnf install --assumeyes --setopt=localpkg_gpgcheck=0 "$@"; }
    else
      download() { echo 'this image has neither apt nor dnf; use one that has rdmactl' >&2; false; }
      add() { :; }
    fi

    if command -v rdmactl >/dev/null; then
      add $libraries || echo "could not install $libraries" >&2
    else
      folder=$(mktemp -d)
      download "$folder/$package"
      add "$folder/$package" $libraries
      rm -r "$folder"
    fi
    # If the module stays missing, the apply fails and says where to get it.
    modinfo rdma_rxe >/dev/null 2>&1 || add "$modules" || echo "could not install $modules" >&2
    rdmactl apply --yes --wait 60s
