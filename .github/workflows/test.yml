name: Test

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
  OMP_NUM_THREADS: "1"
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: make demo
      - run: make test
      - run: make docs
      - uses: actions/upload-artifact@v4
        with:
          name: site
          path: build/site

  # These install the package as a user does. The folders that are left out need fork, /proc or bash.
  others:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: pip install --constraint constraints.txt '.[test]'
      - run: reglue diagnose
      - run: >-
          pytest -q -n 2 --dist worksteal
          tests/{arrays,examples,export,graph,hybridize,layers,numpy_mode,operators,programs,sparse,training}
          tests/files/test_{old_files,released}.py
