# The tools that deploy/check.sh takes from conda-forge.
name: tenfold-deploy
channels:
  - conda-forge
  - nodefaults
dependencies:
  - docker-compose=5
  - kustomize=5
