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
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        # With no GPU, test-gpu still checks how the real GPU wheel fails and which options it has.
        target: [test, test-lowest, lint, test-image, test-gpu TENSORRT=no]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make ${{ matrix.target }}

  lint-ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
      - run: docker run --rm -i hadolint/hadolint:v2.14.0 <Dockerfile
      - run: docker run --rm -v "$PWD:/repo" -w /repo rhysd/actionlint:1.7.12
      - run: shellcheck docker/*.sh .github/action/*.sh

  action:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
      - name: Write the predictions of a model that fails in the dark
        run: |
          echo label,prediction,lighting >predictions.csv
          for _ in {1..200}; do
            printf '%s\n' cat,cat,normal dog,dog,normal cat,dog,low dog,dog,low
          done >>predictions.csv
      - id: gate
        uses: ./
        continue-on-error: true
        with:
          predictions: predictions.csv
          by: lighting
      - name: Check that the gate failed it
        env:
          VERDICT: ${{ steps.gate.outputs.verdict }}
        run: test "$VERDICT" = fail
