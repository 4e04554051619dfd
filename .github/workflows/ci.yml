name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  # The `rust-version` of Cargo.toml.
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  # These need the compilers and linkers of Debian 12.
  debian:
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, cargo xtask versions]
    runs-on: ubuntu-latest
    container:
      image: rust:1.95-bookworm
      # The tests run perf and gdb, whose system calls a container refuses by default.
      options: --privileged
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      # A test installs probelf from this repository, which another user owns.
      - run: git config --global --add safe.directory '*'
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: ${{ matrix.command }}

  dependents:
    strategy:
      fail-fast: false
      matrix:
        task: [semver, minimal]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          # `semver` needs the released commit.
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo xtask ${{ matrix.task }}

  # The tests that need only Rust.
  other-systems:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install ${{ env.RUSTUP_TOOLCHAIN }} --profile minimal
      - run: cargo build --locked --features cranelift --all-targets
      - run: cargo test --locked --features cranelift --no-fail-fast
