# shellcheck shell=bash
# Sourced from the project's root: finds or installs dependencies, and puts them on the PATH.

conda_tool=$(type -P micromamba || type -P mamba || type -P conda || true)
stack=${TENFOLD_STACK:-$([[ -n $conda_tool ]] && echo conda || echo debian)}
cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/tenfold

# Prints the prefix of the environment that file $1 describes, creating it if need be. The prefix
# is named after the file's contents, so checkouts share it and an edit gets a fresh one.
conda_prefix() {
  if [[ -z $conda_tool ]]; then
    echo "This needs micromamba, mamba or conda on the PATH." >&2
    return 1
  fi
  local prefix
  prefix=$cache_dir/$(sed -n 's/^name: //p' "$1")-$(sha256sum <"$1" | cut -c1-12)
  if [[ ! -f $prefix/.complete ]]; then
    echo "Installing $1 into $prefix" >&2
    rm -rf "$prefix"
    "$conda_tool" env create --yes --quiet --prefix "$prefix" --file "$1" >&2 || return 1
    touch "$prefix/.complete"
  fi
  echo "$prefix"
}

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

apt_install() {
  dpkg -s "$@" &>/dev/null && return
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

use_build_stack() {
  if [[ $stack == conda ]]; then
    local prefix
    prefix=$(conda_prefix environment.yml) || exit 1
    export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix CC=$prefix/bin/gcc CXX=$prefix/bin/g++
  else
    apt_install g++ cmake ninja-build ccache pkg-config libgrpc++-dev protobuf-compiler-grpc \
      libprotobuf-dev protobuf-compiler libabsl-dev libssl-dev zlib1g-dev libhwy-dev \
      prometheus-cpp-dev libcurl4-openssl-dev libcli11-dev libspdlog-dev nlohmann-json3-dev \
      libjemalloc-dev libgtest-dev libgmock-dev libgmp-dev libmpfr-dev libpugixml-dev libhdf5-dev \
      libblosc-dev libzstd-dev liblz4-dev libdeflate-dev libaec-dev liblzf-dev libbz2-dev libisal-dev \
      libzip-dev libtbb-dev libsleef-dev libevent-dev libtiff-dev
  fi
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD
  export CCACHE_DEPEND=1 CCACHE_SLOPPINESS=pch_defines,time_macros
}

use_aarch64_stack() {
  stack=debian && use_build_stack
  dpkg --print-foreign-architectures | grep -qx arm64 || as_root dpkg --add-architecture arm64
  apt_install g++-aarch64-linux-gnu qemu-user \
    {libhwy,libsleef,libabsl,libprotobuf,zlib1g,libgtest,libgmock,libgmp,libmpfr,libtbb}-dev:arm64
}

# Makes $1's programs win over the system's but not over the build stack's.
use_environment() {
  local prefix
  prefix=$(conda_prefix "$1") || exit 1
  export PATH=${CMAKE_PREFIX_PATH:+$CMAKE_PREFIX_PATH/bin:}$prefix/bin:$PATH
}

use_tools() { use_environment tests/environment.yml; }
