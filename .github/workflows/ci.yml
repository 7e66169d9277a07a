name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run # make lint, docs, smoke, check-cuda and test.

  sanitize:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: sudo sysctl vm.mmap_rnd_bits=28 # With more, the address sanitizer may not start.
      - run: make sanitize

  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2 # The merge commit, and the base as its first parent.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make env
      - run: .venv/bin/python -m bench.gate HEAD^1 HEAD --markdown "$GITHUB_STEP_SUMMARY"
