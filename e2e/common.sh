# shellcheck shell=bash
# Sourced by the entry commands.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
target=${CARGO_TARGET_DIR:-$PWD/target}

# Runs a command with the named programs on its PATH: provide PROGRAM... -- COMMAND
provide() {
    "$target/debug/provide" "$@"
}

# Builds the workspace's binaries and the static agent.
build() {
    echo "Building. The first time takes some minutes." >&2
    cargo build --locked --workspace --bins
    provide npm -- cargo build-agent
}

# Installs the Debian packages named as PROGRAM:PACKAGE whose program is missing.
install_packages() {
    local pair missing=() as_root=()
    for pair in "$@"; do
        PATH=$PATH:/usr/sbin command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Please install what Debian calls: ${missing[*]}" >&2
        return 1
    fi
    echo "Installing ${missing[*]}" >&2
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}
