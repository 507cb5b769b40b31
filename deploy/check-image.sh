#!/usr/bin/env bash
# Runs an image and checks what docs/deployment.md says of it. deploy/build-image.sh calls this, in
# a new network namespace.
set -euo pipefail
image=$1
work=$(mktemp -d)
container=$(buildah from --pull-never "$image")
server=
trap '[[ -z $server ]] || kill "$server"; wait; buildah rm "$container" >/dev/null; rm -rf "$work"' EXIT

fail() { echo "FAILED: $*" >&2 && exit 1; }
configured() { buildah inspect --type image "$image" | jq -r ".Docker.config.$1[]"; }
mapfile -t entrypoint < <(configured Entrypoint)
mapfile -t healthcheck < <(configured 'Healthcheck.Test[1:]')

megabytes=$(du -s --apparent-size --block-size=MB "$(buildah mount "$container")" | cut -dM -f1)
((megabytes < 250)) || fail "the image has $megabytes MB"
echo "ok: the image has $megabytes MB"

ip link set lo up
timeout 20 buildah run "$container" -- "${entrypoint[@]}" 2>"$work/log" && fail "it needs no credentials"
grep -q -e --insecure "$work/log" || fail "$(<"$work/log")"
echo "ok: it refuses to start without credentials"

# One chunk of the bytes 1, 2 and 3, compressed.
mkdir -m 755 "$work/x.zarr"
printf '\1\2\3' | gzip >"$work/x.zarr/0"
jq -n '{zarr_format: 2, shape: [3], chunks: [3], dtype: "|u1", order: "C", fill_value: null,
        compressor: {id: "gzip"}, filters: null}' >"$work/x.zarr/.zarray"
answer=$(buildah run --volume "$work/x.zarr:/x.zarr:ro" "$container" -- tenfold reduce sum /x.zarr)
[[ $answer == 6 ]] || fail "the sum of a Zarr array is $answer"
echo "ok: it reduces a compressed array with no server"

# libtiff decodes the first of these, and the second holds the bytes 1, 2 and 3.
install -D -m 644 "$(dirname "${BASH_SOURCE[0]}")/../tests/fuzz/seeds/tiff/lzma" "$work/images/x.tif"
printf '%-2880s\1\2\3' "$(printf '%-80s' 'SIMPLE  = T' 'BITPIX  = 8' 'NAXIS   = 1' 'NAXIS1  = 3' END)" \
  >"$work/images/x.fits"
chmod -R a+rX "$work/images"
for pair in x.tif=317 x.fits=6; do
  answer=$(buildah run --volume "$work/images:/images:ro" "$container" -- tenfold reduce sum "/images/${pair%=*}")
  [[ $answer == "${pair#*=}" ]] || fail "the sum of ${pair%=*} is $answer"
done
echo "ok: it reads TIFF and FITS"

# Only the HDF5 library, which runs in tenfold-hdf5, can say what is wrong with this.
{ printf '\211HDF\r\n\32\n\377' && head -c 999 /dev/zero; } >"$work/x.h5"
chmod 644 "$work/x.h5"
buildah run --volume "$work/x.h5:/x.h5:ro" "$container" -- tenfold reduce sum /x.h5::x 2>"$work/log" || true
grep -q "HDF5 cannot read the file: 'bad superblock" "$work/log" || fail "$(<"$work/log")"
echo "ok: it runs its HDF5 reader"

"$(dirname "${BASH_SOURCE[0]}")/make-credentials.sh" "$work/credentials"
run=(buildah run)
for pair in TLS_CERT=tls.crt TLS_KEY=tls.key TOKEN_FILE=token; do
  file=${pair#*=}
  run+=(--volume "$work/credentials/$file:/run/secrets/$file:ro" --env "TENFOLD_${pair%=*}=/run/secrets/$file")
done
run+=("$container" --)

"${run[@]}" "${healthcheck[@]}" &>/dev/null && fail "the health check passes with no server"
"${run[@]}" "${entrypoint[@]}" 2>"$work/log" &
runner=$!
for _ in {1..100}; do
  grep -q '"listening"' "$work/log" && break
  sleep 0.1
done
server=$(ss -Hltnp 'sport = 50051' | grep -oP 'pid=\K\d+') || fail "$(<"$work/log")"
"${run[@]}" "${healthcheck[@]}" || fail "the health check fails"
echo "ok: the health check follows the server"

user=$(awk '$1 == "Uid:" { print $2 }' "/proc/$server/status")
((user != 0)) || fail "the server runs as root"
echo "ok: the server runs as user $user"

sum=(tenfold reduce sum '[1e100, 1, -1e100]' --server 127.0.0.1:50051 --tls-ca /run/secrets/tls.crt)
"${run[@]}" "${sum[@]}" &>/dev/null && fail "it serves a call with no token"
answer=$("${run[@]}" "${sum[@]}" --token-file /run/secrets/token)
[[ $answer == 1.0 ]] || fail "the sum is $answer"
echo "ok: it reduces over TLS, and only with the token"

kill -TERM "$server"
server=
wait "$runner" || fail "SIGTERM gave exit status $?"
echo "ok: SIGTERM stops it cleanly"
