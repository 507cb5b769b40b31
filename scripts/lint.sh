#!/usr/bin/env bash
# Runs the linters on the whole tree, or clang-tidy alone on the given translation units. Use `./dev lint`.
set -euo pipefail

files() { git ls-files --cached --others --exclude-standard "$@"; }

tidy() {
  # clang-tidy reads neither GCC's precompiled headers nor its options.
  mkdir -p build/lint
  sed -E 's/ -include [^ ]*cmake_pch.hxx| -Wno-(subobject-linkage|maybe-uninitialized)| --param=[^ ]*| -f(pch-preprocess|vect-cost-model=dynamic|unswitch-loops|sched[a-z-]*)//g' \
    build/compile_commands.json >build/lint/compile_commands.json
  printf '%s\n' "$@" | xargs -P "$(nproc)" -n 1 clang-tidy -p build/lint --quiet \
    --extra-arg=-Wthread-safety --extra-arg=-isystem"$CMAKE_PREFIX_PATH/include" --extra-arg=-resource-dir="$(clang-22 -print-resource-dir)"
}

if (($#)); then
  tidy "$@"
  exit
fi
files '*.cc' '*.h' | xargs clang-format --dry-run --Werror
python scripts/check_layers.py
buf lint proto
ruff check
ruff format --check
mypy
# The build's own translation units, which are mostly batches of sources.
mapfile -t sources < <(sed -n 's/^ *"file": "\(.*\)",$/\1/p' build/compile_commands.json |
  grep -vE '/nanobind/src/|\.pb\.cc$|cmake_pch|_headers\.dir|/empty\.cc$' | sort -u)
tidy "${sources[@]}" tests/fuzz/libfuzzer_entry.cc
