name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  nox:
    name: ${{ matrix.session }}, Python ${{ matrix.python }}, ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.14", "3.15"]
        session: ["tests(numpy)", "tests(strict)"]
        include:
          # Hosted runners have no GPU, so this one says why it skips. Point it at one that has.
          - { os: ubuntu-latest, python: "3.14", session: "tests(cupy)" }
          - { os: ubuntu-latest, python: "3.14", session: gpu-offline }
          - { os: ubuntu-latest, python: "3.14", session: mock-gpus }
          - { os: ubuntu-latest, python: "3.12", session: gensim }
          - { os: ubuntu-latest, python: "3.12", session: interop }
          - { os: ubuntu-latest, python: "3.14", session: lint }
          - { os: ubuntu-latest, python: "3.15", session: core }
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: python -m pip install nox
      - run: python -m nox --session "${{ matrix.session }}"
