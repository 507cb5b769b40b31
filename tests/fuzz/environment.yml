# The compiler for scripts/fuzz.sh. The libraries come from the project's environment.yml.
name: tenfold-fuzz
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx=22.1
  - compiler-rt=22.1
