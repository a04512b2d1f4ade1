# shellcheck shell=bash
# Assertions for the system tests, on the host and in the guest. Source this file.

set -Eeuo pipefail
trap 'echo "FAILED at ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR

proving() {
    echo "[$SECONDS s] $*"
}

# is ACTUAL EXPECTED
is() {
    [[ $1 == "$2" ]] || {
        printf 'FAILED at line %s: wanted\n%s\nbut got\n%s\n' "${BASH_LINENO[0]}" "$2" "$1" >&2
        exit 1
    }
}

# exits CODE COMMAND...: leaves all that it printed in $output.
exits() {
    local code=0
    output=$(trap - ERR && "${@:2}" 2>&1) || code=$?
    [[ $code == "$1" ]] || {
        printf 'FAILED at line %s: %s exited %s, not %s\n%s\n' "${BASH_LINENO[0]}" "${*:2}" "$code" "$1" "$output" >&2
        exit 1
    }
}

# printed TEXT...: the last command of `exits` printed each of these.
printed() {
    local text
    for text; do
        [[ $output == *"$text"* ]] || {
            printf 'FAILED at line %s: no "%s" in\n%s\n' "${BASH_LINENO[0]}" "$text" "$output" >&2
            exit 1
        }
    done
}

eventually() {
    local deadline=$((SECONDS + 60))
    until "$@" &>/dev/null; do
        ((SECONDS < deadline)) || {
            echo "FAILED at line ${BASH_LINENO[0]}: gave up waiting for: $*" >&2
            exit 1
        }
        sleep 0.2
    done
}
