#!/usr/bin/env bash
# Builds the libFuzzer targets with Clang under ASan and UBSan, and runs each in turn.
# What they learn, and any input that fails, is kept in build/fuzz/corpus.
#
# usage: scripts/fuzz.sh [SECONDS [TARGET...]]
#   SECONDS  how long each target runs (default 300); 0 only builds
#   TARGET   a folder of tests/fuzz/seeds (default: all of them)
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/stack.sh

seconds=${1:-300}
targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(ls tests/fuzz/seeds)

# Debian 12's default Clang is too old for this code.
compiler=$(conda_prefix tests/fuzz/environment.yml)/bin
use_build_stack
# One SIMD target keeps the build short; the engine's tests run on all of them. Without
# NDEBUG_SANITIZER, Abseil's hash tables would have another layout than in its prebuilt library.
[[ -f build/fuzz/build.ninja ]] ||
  CC=$compiler/clang CXX=$compiler/clang++ cmake --preset sanitize -B build/fuzz \
    -DTENFOLD_LIBFUZZER=ON -DCMAKE_CXX_FLAGS="-fsanitize=fuzzer-no-link -DHWY_COMPILE_ONLY_STATIC -DNDEBUG_SANITIZER" \
    -DCMAKE_CXX_FLAGS_RELEASE="-O1 -gline-tables-only -DNDEBUG"
cmake --build build/fuzz --target "${targets[@]/%/_fuzzer}"
((seconds > 0)) || exit 0

# Protobuf's headers mark the spare room of its lists, which its prebuilt library then copies.
export ASAN_OPTIONS=detect_container_overflow=0
for target in "${targets[@]}"; do
  corpus=build/fuzz/corpus/$target
  mkdir -p "$corpus"
  "build/fuzz/tests/bin/${target}_fuzzer" -max_total_time="$seconds" -timeout=20 -max_len=4096 \
    -print_final_stats=1 -artifact_prefix="$corpus-" "$corpus" "tests/fuzz/seeds/$target"
done
