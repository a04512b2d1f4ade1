# scripts/package stages the files, and defines `staged` and `package_version`.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
%global _buildhost localhost

Name: rdmactl
Version: %{package_version}
Release: 1
Summary: Declarative configuration of a host's RDMA stack
License: MIT OR Apache-2.0
Packager: The rdmactl maintainers
Requires: kmod
Recommends: libibverbs
Recommends: librdmacm

%description
rdmactl reads the desired state of RDMA modules, interfaces, devices, flow
rules and libraries from YAML. It plans the changes, applies them or none,
checks for drift, and can keep the state across reboots and hotplug.

%install
mkdir -p "%{buildroot}"
cp -a "%{staged}/." "%{buildroot}/"

# The package enables nothing by itself. These do what packaging/deb/ does.
%post
action=try-restart
if [ -e /var/lib/rdmactl/enable-on-install ]; then
    systemctl enable rdmactl.service || :
    rm /var/lib/rdmactl/enable-on-install
    action=restart
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    systemctl "$action" rdmactl.service || :
fi

%preun
if [ "$1" = 0 ] && [ ! -e /etc/systemd/system/rdmactl.service ]; then
    if [ -d /run/systemd/system ]; then systemctl stop rdmactl.service || :; fi
    if [ -L /etc/systemd/system/multi-user.target.wants/rdmactl.service ]; then
        mkdir -p /var/lib/rdmactl
        : >/var/lib/rdmactl/enable-on-install
        rm /etc/systemd/system/multi-user.target.wants/rdmactl.service
    fi
fi

%postun
if [ -d /run/systemd/system ]; then systemctl daemon-reload || :; fi

%files
%defattr(-,root,root,-)
%dir /etc/rdmactl
/usr/bin/rdmactl
/usr/bin/rxe_cfg
/usr/lib/systemd/system/rdmactl.service
/usr/share/bash-completion/completions/rdmactl
/usr/share/fish/vendor_completions.d/rdmactl.fish
/usr/share/zsh/site-functions/_rdmactl
/usr/share/rdmactl
%doc /usr/share/doc/rdmactl
%doc /usr/share/man/man1/*
%license /usr/share/licenses/rdmactl
