# Everything that builds Tenfold. The test and lint tools are in tests/environment.yml: they need
# an older Protocol Buffers than the newest gRPC does, and a plain build has no use for them.
name: tenfold-build
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=15.3
  - sysroot_linux-64=2.28 # The oldest glibc that the binaries, and so the wheel, run on.
  - binutils=2.46
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config=0.29
  - libgrpc=1.83.1
  - libprotobuf=7.35.1
  - libabseil=20260526.0
  - openssl=3.6
  - zlib=1.3
  - libhwy=1.4.0
  - sleef=3.9
  - tbb-devel=2023.1.0
  - prometheus-cpp=1.3.0
  - cli11=2.7.2
  - spdlog=1.17.0
  - nlohmann_json=3.12.0
  - jemalloc=5.3.0
  - gtest=1.17.0
  - gmp=6.3.0
  - mpfr=4.2.2
  - hdf5=1.14.6=nompi*
  - zstd=1.5
  - blosc=1.21
  - lz4-c=1.10
  - libdeflate=1
  - libaec=1
  - liblzf=3.6
  - bzip2=1.0
  - isa-l=2
  - libzip=1.11
  - libcurl=8
  - pugixml=1
  - libevent=2.1.12
  - libtiff=4.7
