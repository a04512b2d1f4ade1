# shellcheck shell=bash
# Building for an older glibc than this machine's. Source this file after project.sh.

# That of RHEL 8.
oldest_glibc=2.28

# Puts cargo-zigbuild and zig, which holds the symbols of every glibc, on PATH.
use_zig() {
    local tools=${cache:?}/zig-0.17.1
    locked zig install_zig "$tools"
    PATH=$tools/bin:$PATH
}

install_zig() {
    [[ ! -x $1/bin/cargo-zigbuild ]] || return 0
    python3 -c 'import ensurepip' 2>/dev/null || require_packages python3-venv
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check ziglang==0.17.1 cargo-zigbuild==0.24.1 >&2
}

# Prints the glibc that a program needs. Weak symbols count too: the loader refuses a missing
# version unless the version itself is weak.
needed_glibc() {
    readelf --version-info --wide "$1" | sed -n 's/.*Name: GLIBC_\([0-9.]*\) *Flags: none.*/\1/p' | sort -V | tail -n 1
}

require_old_glibc() {
    local needed symbols
    needed=$(needed_glibc "$1")
    [[ -n $needed ]] || die "$1 is not linked against glibc"
    if ! printf '%s\n' "$needed" $oldest_glibc | sort -VC; then
        symbols=$(readelf --dyn-syms --wide "$1" | grep -o "[^ ]*@GLIBC_$needed" | xargs)
        die "$1 needs glibc $needed, which is newer than $oldest_glibc: $symbols"
    fi
}
