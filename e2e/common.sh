# shellcheck shell=bash
# Sourced by the entry commands.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
target=${CARGO_TARGET_DIR:-$PWD/target}
# shellcheck disable=SC2034
agent=${SANDYARD_AGENT:-$target/agent/sandyard-agent}

# Runs a command with the named programs on its PATH: provide PROGRAM... -- COMMAND
provide() {
    "$target/${profile:-debug}/provide" "$@"
}

# Builds the workspace's binaries and the static agent. Arguments go to cargo.
build() {
    echo "Building. The first time takes some minutes." >&2
    cargo build --locked --workspace --bins "$@"
    provide npm -- cargo build-agent
}

# Builds a program that needs no library where it runs: build_static PROGRAM PROFILE
build_static() {
    cargo rustc --locked --package "$1" --bin "$1" --profile "$2" -- -C target-feature=+crt-static
}

# apt-get, with lists that are up to date.
apt_get() {
    local as_root=()
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get, so please do as this would: apt-get $*" >&2
        return 1
    fi
    echo "apt-get $*" >&2
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@"
}

# Installs the Debian packages named as PROGRAM:PACKAGE whose program is missing.
install_packages() {
    local pair missing=()
    for pair in "$@"; do
        PATH=$PATH:/usr/sbin command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    ((${#missing[@]} == 0)) || apt_get install --no-install-recommends "${missing[@]}"
}

# Puts promtool on PATH. Debian 12 has it only in the server's package, and installing that would
# start the server.
unpack_promtool() {
    local folder=$target/tmp/promtool package=promtool
    PATH=$PATH:$folder/usr/bin
    ! command -v promtool >/dev/null || return 0
    ! grep -qs bookworm /etc/os-release || package=prometheus
    mkdir -p "$folder"
    (cd "$folder" && apt_get download $package && dpkg-deb --extract ./*.deb .)
}
