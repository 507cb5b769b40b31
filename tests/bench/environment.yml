# The libraries that the benchmarks compare Tenfold with.
name: tenfold-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - numpy=2
  - pytorch-cpu=2
  - jax
  - jaxlib=*=cpu*
  - onnxruntime=1.*=*cpu*
  - onnx=1
  - ml_dtypes
  - grpcio
  - protobuf
  - polars
  - python-duckdb
  - numbagg
  - pandas
  - scipy
  - bottleneck
  - flox
  - xarray
  - dask-core
  - zarr=3
  - netcdf4
  - h5py
  - safetensors
  - xclim
  - cdo
  - tifffile
  - imagecodecs
  - rasterio
  - astropy-base
  - gguf
