#!/usr/bin/env bash
# Packs the Python package and the engine that build/ holds as two wheels, in directory $1.
set -euo pipefail
dist=$(realpath -m "$1")
cd "$(dirname "${BASH_SOURCE[0]}")/.."

rm -rf build/wheel
trap 'rm -rf build/wheel' EXIT
python -m build --wheel --no-isolation --outdir "$dist" .
cmake --install build --component wheel --prefix build/wheel
TENFOLD_BUNDLED=1 python -m build --wheel --no-isolation --outdir build/wheel client/python/engine
# This finds the oldest glibc that will do, and tags the wheel with it.
# The start-up code of conda's C library marks programs as needing x86-64-v2, as the docs say.
auditwheel repair --disable-isa-ext-check --wheel-dir "$dist" build/wheel/*.whl
