# shellcheck shell=bash
# Runs in the guest, for tests/system/manual: manual.sh REPOSITORY
# Copies each page to /mnt, with the real output of its commands.
repository=$1
# shellcheck source=tests/system/lib/checks.sh
source "$repository/tests/system/lib/checks.sh"

# inject ADDRESS FAULT VALUE, for a page's `<!-- test: ... -->` comment.
inject() { echo "$3" >"/sys/bus/pci/devices/$1/simulation/$2"; }

# Undoes what the previous page left, and gives the host this name.
fresh_host() {
    local module
    ip -all netns delete >/dev/null
    if [[ -d /sys/class/infiniband/rxe0 ]]; then rdma link delete rxe0; fi
    for module in simulated_adapter nvme_rdma rdma_rxe rdma_ucm ib_ipoib ib_umad ib_uverbs; do
        if [[ -d /sys/module/$module ]]; then rmmod "$module"; fi
    done
    ip -batch - <<<$'address flush dev eth0\nlink set eth0 down mtu 1500\nrule flush protocol 82'
    rm -rf /{etc,run,var/lib}/rdmactl /etc/nccl.conf /etc/{security/limits.d,systemd/system.conf.d}/90-rdmactl.conf
    mkdir /etc/rdmactl
    echo "$1" >/proc/sys/kernel/hostname
    cd "$(mktemp -d)" || exit
}

run_command() {
    local code=0 output
    proving "  $1" >&2
    # Editors remove the spaces with which `ip` ends its lines.
    output=$(trap - ERR && eval "$1" </dev/null 2>&1 | sed 's/ *$//') || code=$?
    if [[ -n $output ]]; then printf '%s\n' "$output"; fi
    ((code == 0)) || echo "[exit code $code]"
}

with_real_output() {
    local line block='' file=''
    while IFS= read -r line; do
        if [[ $block == console && $line != '```' && $line != '$ '* ]]; then continue; fi
        printf '%s\n' "$line"
        case $block:$line in
            :'```'*) block=${line#'```'} ;;
            *:'```') block='' file='' ;;
            :'<!-- test: '*' -->') eval "${line:11:-4}" </dev/null >&2 ;;
            console:*) run_command "${line#'$ '}" ;;
            yaml:'# '*.yaml) file=${line#'# '} ;;&
            yaml:*) if [[ -n $file ]]; then printf '%s\n' "$line" >>"$file"; fi ;;
        esac
    done
}

# run_page HOSTNAME PAGE
run_page() {
    proving "$2"
    fresh_host "$1"
    with_real_output <"$repository/$2" >/tmp/page
    cp /tmp/page "/mnt/$2"
}

# systemd would mount it, and mlx5's ECN settings are there.
mount -t debugfs none /sys/kernel/debug
# `export` and `snapshot` would load these, which is slow, and print the version that Debian has today.
rm /usr/lib/x86_64-linux-gnu/lib{fabric,ucp}.so*

run_page runner docs/tasks/soft-roce-ci.md
run_page gpu07 docs/tasks/roce-fleet.md
run_page gpu07 docs/tasks/infiniband-slurm.md

# The other pages have one card with two ports, so the root ports of the rest are removed.
for slot in {14..19}; do echo 1 >"/sys/bus/pci/devices/0000:00:$slot.0/remove"; done
run_page node1 README.md
run_page node1 docs/tasks/nvme-of-host.md
run_page node1 docs/tasks/adopt-a-host.md
# Last, as it changes the netns mode.
run_page node1 docs/tasks/container-vfs.md
proving 'done'
