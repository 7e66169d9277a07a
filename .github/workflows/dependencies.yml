name: Dependencies

on:
  schedule:
    - cron: "43 4 * * 1" # A new release can break the package without a commit.
  pull_request:
    paths: [pyproject.toml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - { releases: lowest, python: "3.11" }
          - { releases: newest, python: "3.13" }
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: make test-${{ matrix.releases }}
