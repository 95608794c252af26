# Builds a wheel for each platform and the source package, tries each, and keeps them as artifacts.
name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        # Each is built on its own kind of machine, so that it can be tried there.
        include:
          - { name: linux-x86_64, runner: ubuntu-24.04 }
          - { name: linux-aarch64, runner: ubuntu-24.04-arm }
          - { name: macos-x86_64, runner: macos-15-intel }
          - { name: macos-aarch64, runner: macos-15 }
          - { name: windows-x86_64, runner: windows-2025 }
          - { name: source, runner: ubuntu-24.04 }
    steps:
      - uses: actions/checkout@v5
      # The wheels use the stable ABI, so one serves this Python and all later ones.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - name: Build the wheel
        if: matrix.name != 'source'
        uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          manylinux: "2_28"
      - name: Build the source package
        if: matrix.name == 'source'
        uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - name: Install it, and tell a correct run from a bug
        working-directory: example
        run: |
          python -m pip install ../dist/*
          logitdiff compare reference.safetensors correct.safetensors --baseline baseline.safetensors
          python - <<'PYTHON'
          import logitdiff

          report = logitdiff.compare("reference.safetensors", "bug.safetensors", baseline="baseline.safetensors")
          assert report.verdict == "diverged", report.verdict
          PYTHON
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: dist
          if-no-files-found: error
