# shellcheck shell=bash
# Sourced by `./dev bench`, with its arguments.

peers=$(conda_prefix tests/bench/environment.yml)/bin
build_with_python tenfold_python tenfold-server tenfold_bench_bridge tenfold_bench_cubes service_bench
export PATH=$peers:$PATH PYTHONPATH=$PWD:$PWD/client/python:$PWD/build/python

# Every contender gets an allocator that keeps freed memory, as the server has, and none may leave
# threads spinning through the next one's turn.
allocator=$(sed -n 's/^TENFOLD_JEMALLOC:FILEPATH=//p' build/CMakeCache.txt)
exec env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE LD_PRELOAD="$allocator" \
  MALLOC_CONF=oversize_threshold:0,dirty_decay_ms:-1,thp:always \
  OMP_WAIT_POLICY=passive KMP_BLOCKTIME=0 OPENBLAS_NUM_THREADS=1 \
  "$peers/python" tests/bench/core/run.py "$@"
