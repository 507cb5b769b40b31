#!/usr/bin/env bash
# Builds the image with buildah, which needs no engine, then runs and checks it. Run it as root.
# usage: deploy/build-image.sh [--no-pull] [BUILDAH_BUILD_FLAG...]
#   --no-pull  make the base image here, from Debian's packages and this host's micromamba
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/stack.sh
apt_install buildah mmdebstrap iproute2 jq openssl

export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker
flags=()

if [[ ${1:-} == --no-pull ]]; then
  shift
  base=localhost/tenfold-base
  context=$(mktemp -d)
  trap 'rm -rf "$context"' EXIT
  mmdebstrap --quiet --variant=apt bookworm "$context/base.tar"
  cp "$(type -P micromamba)" "$context"
  printf 'FROM scratch\nADD base.tar /\nCOPY micromamba /usr/bin/\n' >"$context/Dockerfile"
  buildah bud --quiet --tag "$base" "$context"
  certificates=/etc/ssl/certs/ca-certificates.crt
  flags=(--pull-never --from "$base" --volume "$certificates:$certificates:ro")
fi

buildah bud "${flags[@]}" "$@" --file deploy/Dockerfile --tag localhost/tenfold .
# In a network of its own the image can listen on its default addresses, unseen by anyone else.
unshare --net deploy/check-image.sh localhost/tenfold
