#!/usr/bin/env bash
# Checks the compose file, the Kubernetes manifests and the alert rules, then runs every dashboard
# and alert query on a real Prometheus that scrapes a loaded server.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/stack.sh
./dev build
use_tools
use_environment deploy/environment.yml

# Debian's package is unpacked, as installing it would start a daemon.
prometheus=$cache_dir/prometheus
if [[ ! -x $prometheus/usr/bin/promtool ]]; then
  mkdir -p "$prometheus"
  ((EUID != 0)) || apt-get update -qq
  (cd "$prometheus" && apt-get download -qq prometheus && dpkg-deb --extract prometheus_*.deb .)
fi
export PATH=$prometheus/usr/bin:$PATH

docker-compose --file deploy/compose.yaml config --quiet
kustomize build deploy/kubernetes >/dev/null
promtool check config deploy/prometheus/prometheus.yml
promtool test rules deploy/prometheus/alerts.test.yml
PYTHONPATH=. python deploy/check_monitoring.py
