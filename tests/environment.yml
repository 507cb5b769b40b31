# Runs the Python, Node.js and grpcurl tests, and the linters.
name: tenfold-tools
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - numpy=2.5
  - grpcio=1.80
  - protobuf=6.33
  - ml_dtypes=0.5
  - onnx=1.21
  - dask-core=2026.8
  - distributed=2026.8
  - xarray=2026.9
  - zarr=3
  - safetensors=0.7
  - pytest=9.1
  - pip=26
  - python-build=1
  - hatchling=1
  - nodejs=26
  - grpcurl=1.9
  - buf=1.66
  - ruff=0.16
  - mypy=1.20
  - clang-format=22.1
  - clang-tools=22.1
  - clang-22=22.1
