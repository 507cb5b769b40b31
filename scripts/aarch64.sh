#!/usr/bin/env bash
# Use `./dev aarch64`. Emulation is slow, so it runs the quicker tests, which reach every op and dtype.
# `--gtest_filter='*'` runs all.
set -euo pipefail

cmake --preset aarch64
cmake --build --preset aarch64
qemu-aarch64 build/aarch64/tests/bin/engine_test --gtest_brief=1 \
  --gtest_filter='Op/*:Edge/*:Known/*:Version1*:Context*:Scan*:Steps*:Derivatives*' "$@"
