# shellcheck shell=bash
# The cache of guest images. Source this file after packages.sh.

recipe=$(realpath "${BASH_SOURCE[0]%/*}/recipe")

# shellcheck disable=SC2034 # The scripts that source this use it.
all_suites=(bookworm trixie bullseye trixie-backports)

image_folder() {
    echo "${cache:?}/$1-$(cat "$recipe"/* | sha256sum | cut -c 1-12)"
}

build_image() {
    local suite=$1 folder=$2
    # Another caller may have built it while this one waited for the lock.
    [[ -d $folder ]] && return
    echo "Building the $suite guest in $folder (once; a few minutes)" >&2
    as_root "$recipe/build" "$suite" "$(debian_mirror)" "$folder.partial" >&2 &&
        mv "$folder.partial" "$folder"
}

require_image() {
    local suite=$1 folder
    folder=$(image_folder "$suite")
    [[ -d $folder ]] && return
    require_packages mmdebstrap:mmdebstrap cpio:cpio xz-utils:xz e2fsprogs:/sbin/mke2fs \
        debian-archive-keyring:/usr/share/keyrings/debian-archive-keyring.gpg
    locked "$suite" build_image "$suite" "$folder"
}
