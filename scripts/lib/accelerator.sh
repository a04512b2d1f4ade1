# shellcheck shell=bash
# Chooses between KVM and emulation. Source this file after packages.sh.

kvm_options=(-accel kvm -cpu host)
# A plain CPU is the fastest to emulate; UCX and libfabric need the extensions.
tcg_options=(-accel tcg -cpu 'qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt')

# Some nested hosts have a /dev/kvm that opens and then runs nothing, so ask for a word from user space.
kvm_boots() {
    local image=$1 console
    console=$(timeout --foreground --kill-after 2 15 qemu-system-x86_64 "${kvm_options[@]}" -machine q35 -m 512M \
        -nodefaults -display none -serial stdio -no-reboot -kernel "$image/vmlinuz" -initrd "$image/initramfs.cpio" \
        -append 'console=ttyS0 loglevel=0 panic=-1 rdinit=/bin/busybox -- sh -c "echo booted; /bin/busybox sleep 0.2"' \
        </dev/null 2>/dev/null) || return
    [[ $console == *booted* ]]
}

# The answer holds until this host reboots.
detect_accelerator() {
    local image=$1 boot known_boot='' accelerator=''
    boot=$(</proc/sys/kernel/random/boot_id)
    if [[ -f ${cache:?}/accelerator ]]; then read -r known_boot accelerator <"$cache/accelerator"; fi
    if [[ $known_boot != "$boot" ]]; then
        if kvm_boots "$image"; then accelerator=kvm; else accelerator=tcg; fi
        echo "$boot $accelerator" >"$cache/accelerator"
    fi
    echo "$accelerator"
}

# Prints QEMU's options, one a line.
accelerator_options() {
    local image=$1 accelerator=${RDMACTL_GUEST_ACCEL-}
    if [[ -z $accelerator && -r /dev/kvm && -w /dev/kvm ]]; then
        accelerator=$(locked accelerator detect_accelerator "$image")
    fi
    case ${accelerator:-tcg} in
        kvm) printf '%s\n' "${kvm_options[@]}" ;;
        tcg) printf '%s\n' "${tcg_options[@]}" ;;
        *) die "RDMACTL_GUEST_ACCEL is $accelerator; it must be kvm or tcg" ;;
    esac
}
