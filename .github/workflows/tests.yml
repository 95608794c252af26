# Runs every check, as .ci/run does on any machine.
name: tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    # Its image has Chromium, g++ and rustup.
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Make room for torch and the engines
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      # The last one runs the tests. One of them starts the oldest Python that the package supports.
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.10
            3.12
      # scripts/test installs llama.cpp and Ollama with it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup toolchain install stable --profile minimal --component clippy,rustfmt
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ hashFiles('tests/*.py') }}
          restore-keys: models-
      - run: .ci/run
