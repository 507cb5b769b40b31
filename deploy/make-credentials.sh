#!/usr/bin/env bash
# Makes a new directory with a self-signed certificate, a token and a password for Grafana.
# usage: deploy/make-credentials.sh [DIRECTORY]
set -euo pipefail
directory=${1:-$(dirname "${BASH_SOURCE[0]}")/credentials}

if [[ -e $directory ]]; then
  echo "$directory exists, and is kept as it is."
  exit
fi

# The directory keeps other users out. The files in it are readable by all, because each is
# mounted alone into a container that runs as another user.
mkdir -m 700 "$directory"
cd "$directory"
openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out tls.key
openssl req -x509 -key tls.key -days 365 -subj /CN=tenfold \
  -addext subjectAltName=DNS:tenfold,DNS:localhost,IP:127.0.0.1 -out tls.crt
openssl rand -hex 32 >token
openssl rand -hex 16 >grafana-password
chmod 644 ./*
