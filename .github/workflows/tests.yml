name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        # macos-latest is on ARM.
        system: [ubuntu-latest, windows-latest, macos-latest]
        python: ["3.11", "3.12", "3.13", "3.14"]
        include:
          - { system: ubuntu-24.04-arm, python: "3.13" }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    steps:
      # Some tests compare files byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os == 'Linux'
        run: sudo apt-get update -q && sudo apt-get install -y -q --no-install-recommends ngspice
      - run: python -m pip install -e ".[dev]"
      - run: python -m pytest -n auto

  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install -e ".[dev,docs]"
      - run: ruff check . && ruff format --check . && mypy && lint-imports
      - run: sphinx-build -W docs site
