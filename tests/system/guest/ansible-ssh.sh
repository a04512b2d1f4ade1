# shellcheck shell=bash
# Serves SSH in both guests of tests/system/ansible-ssh, until that is done.
set -euo pipefail

node=${RDMACTL_GUEST_NODE:?}
ip -batch - <<END
link set eth0 up
address add 192.0.2.$node/24 dev eth0
END
mkdir -p /run/sshd /root/.ssh
install -m 600 host-key authorized_keys /root/.ssh/
# As under RHEL's sudo, PATH lacks /usr/local/bin.
/usr/sbin/sshd -h /root/.ssh/host-key -E "$PWD/sshd-$node.log" -o UsePAM=no -o SetEnv=PATH=/usr/sbin:/usr/bin
: >"ready-$node"
until [[ -e "done" ]]; do sleep 1; done
