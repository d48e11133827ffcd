name: check

on:
  push:
    branches: [main]
  pull_request:
  # Advisories appear without any commit.
  schedule:
    - cron: "17 5 * * 1"
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: rustup toolchain install 1.100 --component clippy,rustfmt && rustup default 1.100
      - uses: actions/setup-node@v4
        with: {node-version: "26"}
      - uses: actions/setup-python@v5
        with: {python-version-file: .python-version}
      - uses: actions/setup-go@v5
        with: {go-version-file: e2e/kstatus/go.mod, cache: false}
      # Root may start a kubelet, and the namespaces that guests run in.
      - run: sudo --preserve-env env "PATH=$PATH" .ci/run

  # .ci/run makes the checks that need no database from GitHub.
  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: EmbarkStudios/cargo-deny-action@v2
        with: {rust-version: "1.100", command: check advisories}
