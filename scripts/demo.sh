#!/usr/bin/env bash
# Starts a server on free ports, shows a few reductions through the CLI, and stops the server.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
PATH=$PWD/build/bin:$PATH
unset "${!TENFOLD_@}"

log=$(mktemp)
tenfold-server --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0 2>"$log" &
server=$!
trap 'kill "$server" 2>/dev/null && wait "$server"; rm -f "$log"' EXIT

until [[ $(<"$log") =~ \"address\":\ ?\"([^\"]+)\" ]]; do
  if ! kill -0 "$server" 2>/dev/null || ((SECONDS > 60)); then
    echo "The server did not start: $(<"$log")" >&2
    exit 1
  fi
  sleep 0.05
done
export TENFOLD_SERVER=${BASH_REMATCH[1]}
echo "Started tenfold-server on $TENFOLD_SERVER."

# Says what is coming, shows the command, and runs it.
show() {
  printf '\n# %s\n$ %s\n' "$1" "$2"
  eval "$2"
}

show "Sum each column." \
  "tenfold reduce sum '[[1,2,3],[4,5,6]]' --axis 0"
show "Several statistics of each row, in one pass." \
  "tenfold reduce min,max,mean,std '[[2,4,4,4],[5,5,7,9]]' --axis -1"
show "Floats added one by one lose the 1." \
  "awk 'BEGIN { print 1e100 + 1 - 1e100 }'"
show "Tenfold gives the true sum, rounded once." \
  "tenfold reduce sum '[1e100, 1, -1e100]'"
show "Nothing overflows on the way to a result that fits." \
  "tenfold reduce mean '[3e38, 3e38, 3e38]' --input-dtype float32"
show "Skip NaN. A group with nothing left is marked, not made up." \
  "tenfold reduce mean '[[1,nan,4],[nan,nan,nan]]' --axis 1 --skip-nan"

printf '\nStopping the server. "./dev serve" starts one that stays.\n'
