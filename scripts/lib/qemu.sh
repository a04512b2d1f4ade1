# shellcheck shell=bash
# Installs a QEMU that emulates igb, which takes version 8. Source this file after packages.sh.

has_qemu() {
    [[ $(qemu-system-x86_64 -device help 2>/dev/null) == *'name "igb"'* ]]
}

# The extra source and its lists stay in a temporary folder, so apt's own set-up is left as it was.
install_qemu_from_backports() {
    local folder options status=0
    folder=$(mktemp -d)
    chmod 755 "$folder"
    mkdir -p "$folder/lists/partial"
    {
        cat /etc/apt/sources.list 2>/dev/null || true
        echo "deb $(debian_mirror) bookworm-backports main"
    } >"$folder/sources.list"
    options=(-o "Dir::Etc::SourceList=$folder/sources.list" -o "Dir::State::Lists=$folder/lists")
    apt_get "${options[@]}" update && apt_get "${options[@]}" -t bookworm-backports install qemu-system-x86 || status=$?
    as_root rm -rf "$folder"
    return "$status"
}

install_qemu() {
    has_qemu && return
    if grep -qx VERSION_CODENAME=bookworm /etc/os-release; then
        echo 'Installing qemu-system-x86 from bookworm-backports' >&2
        install_qemu_from_backports
    else
        install_packages qemu-system-x86
    fi
}

require_qemu() {
    has_qemu && return
    if has_apt; then locked apt install_qemu; fi
    has_qemu || die 'the guest needs qemu-system-x86_64 version 8 or later (Debian 12, Ubuntu 24.04 or newer)'
}
