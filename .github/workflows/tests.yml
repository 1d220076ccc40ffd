name: tests

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - run: .ci/run

  # What needs no toolchain, from an ordinary install.
  other-systems:
    strategy:
      fail-fast: false
      matrix:
        system: [windows-2025, macos-15]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 20
    defaults:
      run:
        shell: bash
        working-directory: examples # Outside the source, so that the installed package is what runs.
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: python -m pip install --constraint ../ci/constraints.txt .. psutil pytest
      - run: rfverify run --target python,st --examples 25
      - run: rfverify verify wine.json --target python,st --html "$RUNNER_TEMP/report.html"
      - run: pytest --noconftest --import-mode importlib ../tests/test_every_system.py
