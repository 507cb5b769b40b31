# shellcheck shell=bash
# Sourced by `./dev bench`, with its arguments.

if [[ $stack == conda && " $* " != *" --no-peers "* ]]; then
  build tenfold_bench_bridge service_bench
  python=$(conda_prefix tests/bench/environment.yml)/bin/python
elif [[ $stack == conda ]]; then
  build tenfold_bench_bridge
  python=$(conda_prefix tests/environment.yml)/bin/python
else
  echo "Skipped without micromamba, mamba or conda: the peers and the service benchmarks."
  build tenfold_bench_bridge
  apt_install python3-numpy
  python=/usr/bin/python3
  set -- --no-peers "$@"
fi

# Every contender gets an allocator that keeps freed memory, as the server has, and none may leave
# threads spinning through the next one's turn.
allocator=$(sed -n 's/^TENFOLD_JEMALLOC:FILEPATH=//p' build/CMakeCache.txt)
exec env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE LD_PRELOAD="$allocator" \
  MALLOC_CONF=oversize_threshold:0,dirty_decay_ms:-1,thp:always \
  OMP_WAIT_POLICY=passive KMP_BLOCKTIME=0 OPENBLAS_NUM_THREADS=1 \
  "$python" tests/bench/core/run.py "$@"
