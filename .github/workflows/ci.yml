name: ci

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: go test ./...

  lint:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: golangci/golangci-lint-action@v8
        with:
          version: v2.12.2

  dist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # for git describe
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Install zig
        run: |
          pip install --target "$RUNNER_TEMP/zig" --constraint .ci/requirements.txt ziglang
          echo "$RUNNER_TEMP/zig/ziglang" >> "$GITHUB_PATH"
      - run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: |
            dist/*.tar.gz
            dist/*.zip
            dist/SHA256SUMS

  # Nothing is released until each archive has run on its own platform.
  try:
    needs: dist
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-24.04, name: prism-linux-amd64}
          - {runner: ubuntu-24.04-arm, name: prism-linux-arm64}
          - {runner: macos-15, name: prism-darwin-arm64}
          - {runner: windows-2025, name: prism-windows-amd64}
          - {runner: windows-11-arm, name: prism-windows-arm64}
    runs-on: ${{ matrix.runner }}
    env:
      NAME: ${{ matrix.name }}
      MODEL: testdata/models/qwen35-rotated.PQ2_0.gguf
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - if: runner.os == 'Windows'
        run: unzip "$NAME.zip"
      - if: runner.os != 'Windows'
        run: tar -xf "$NAME.tar.gz"
      - run: |
          "$NAME/prism" verify "$MODEL"
          "$NAME/prism" run "$MODEL" --raw -n 16 hello < /dev/null
      # The fastest kernel set that the runner has, then NEON's, which may be the same.
      - name: Measure speed
        if: runner.arch == 'ARM64'
        run: |
          for isa in i8mm neon; do
            for type in PQ2_0 Q1_0; do
              PRISM_ISA=$isa "$NAME/prism" bench --shape 1.7b --type "$type" | sed 's/^/    /' |
                tee -a "$GITHUB_STEP_SUMMARY"
            done
          done

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [test, lint, try]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
