# shellcheck shell=bash
# Installs what a script needs on Debian and Ubuntu, and elsewhere names it. Source this file.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/rdmactl

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo --preserve-env=http_proxy,https_proxy,no_proxy "$@"
    else
        die "this needs root, and there is no sudo: $*"
    fi
}

# locked NAME COMMAND...: runs COMMAND in a subshell, after every other holder of NAME is done.
locked() {
    mkdir -p "$cache"
    (
        flock 9
        "${@:2}"
    ) 9>"$cache/$1.lock"
}

has_apt() {
    command -v apt-get >/dev/null && command -v dpkg-query >/dev/null
}

apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=600 -o APT::Install-Recommends=false "$@" >/dev/null
}

debian_mirror() {
    local mirror=${RDMACTL_DEBIAN_MIRROR-}
    if [[ -z $mirror ]] && has_apt; then
        # shellcheck disable=SC2016 # apt expands it.
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    fi
    echo "${mirror:-http://deb.debian.org/debian}"
}

is_available() {
    local package=${1%%:*} witness=${1#*:}
    if [[ $1 == *:* ]] && { [[ $witness == /* && -e $witness ]] || command -v "$witness" >/dev/null; }; then
        return 0
    fi
    has_apt && [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]]
}

install_packages() {
    echo "Installing $*" >&2
    apt_get update && apt_get install "$@"
}

# require_packages PACKAGE[:WITNESS]...
# A witness is a command or an absolute path that shows, on any distribution, that the package is
# not needed: `require_packages gcc:gcc libibverbs-dev:/usr/include/infiniband/verbs.h`.
require_packages() {
    local wanted missing=()
    for wanted; do
        is_available "$wanted" || missing+=("${wanted%%:*}")
    done
    ((${#missing[@]})) || return 0
    has_apt || die "install what these Debian packages provide, then run this again: ${missing[*]}"
    locked apt install_packages "${missing[@]}"
}
