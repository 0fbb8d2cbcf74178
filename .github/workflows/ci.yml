name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  embedded:
    name: Embedded simulator, Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    env:
      NEURON_SDK_CHECKOUT: ${{ github.workspace }}/../aws-neuron-sdk
      NKI_LIBRARY_CHECKOUT: ${{ github.workspace }}/../nki-library
      NXD_INFERENCE_CHECKOUT: ${{ github.workspace }}/../neuronx-distributed-inference
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Fetch AWS's kernels and API stubs, at the revisions that docs/verification.md names
        run: |
          git clone --quiet --filter=blob:none https://github.com/aws-neuron/aws-neuron-sdk "$NEURON_SDK_CHECKOUT"
          git -C "$NEURON_SDK_CHECKOUT" checkout --quiet v2.32.0
          git clone --quiet --filter=blob:none https://github.com/aws-neuron/nki-library "$NKI_LIBRARY_CHECKOUT"
          git -C "$NKI_LIBRARY_CHECKOUT" checkout --quiet d2ad3a5
          git clone --quiet --filter=blob:none https://github.com/aws-neuron/neuronx-distributed-inference "$NXD_INFERENCE_CHECKOUT"
          git -C "$NXD_INFERENCE_CHECKOUT" checkout --quiet 4bcdc54
      - run: .ci/run

  sdk:
    name: AWS's simulator
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --editable ".[dev,neuron]" --extra-index-url https://pip.repos.neuron.amazonaws.com
      - run: nkilib-ext selftest --no-compile
        env:
          NKILIB_EXT_BACKEND: sdk
      - run: nkilib-ext selftest stream_shuffle_broadcast shuffle_xor reduce all_reduce
        env:
          NKILIB_EXT_BACKEND: sdk
      - run: pytest -q -n auto --backend=sdk
