#!/usr/bin/env bash
# Use `./dev aarch64`. Emulation is slow, so by default it leaves out the longest tests; a
# --gtest_filter chooses others.
set -euo pipefail

cmake --preset aarch64
cmake --build --preset aarch64
qemu-aarch64 build/aarch64/tests/bin/engine_test --gtest_brief=1 \
  --gtest_filter='-*Length*:*Famil*:*Long*:Stream*:Labels*' "$@"
