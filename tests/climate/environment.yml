# What climate scientists have installed beside xarray. numba, which several need, trails NumPy.
name: tenfold-climate
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - numpy=2.4
  - grpcio
  - protobuf
  - ml_dtypes
  - xarray=2026.9
  - xclim
  - flox
  - numbagg
  - bottleneck
  - dask-core
  - matplotlib-base
  - ipython
  - netcdf4
  - zarr=3
  - cftime
  - pytz
  - pytest=9.1
  - pytest-xdist
