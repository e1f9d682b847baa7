#!/usr/bin/env bash
# Every benchmark of docs/performance.md:  all.sh DATA [LUDWIG_VENV]
set -euo pipefail
data=${1:?name the folder of the public sets: make bench DATA=...}
bench() { echo "# $*" && python -m "benchmarks.$1" "${@:2}"; }

bench overhead
bench decoding
bench scale
for workload in frames voice video; do bench serving "$workload" --data "$data"; done
bench sweeps frames --data "$data" --adapt frozen --rates 16 --sample --repeats 1
for workers in 1 2; do bench sweeps frames --data "$data" --adapt full --workers "$workers"; done
for workload in frames voice image-text; do
  bench sweeps "$workload" --data "$data" --rates 2 --sample --repeats 1
done
bench sweeps video --data "$data" --sample --one-fold --repeats 1
bench sweeps frames --data "$data" --rates 8 --prune --sample --repeats 1

if [ $# -gt 1 ]; then
  kept=$(mktemp -d)/kept
  trap 'rm -r "$(dirname "$kept")"' EXIT
  bench sweeps frames --data "$data" --adapt full --against ludwig --ludwig "$2" --keep "$kept"
  bench serving frames --data "$data" --ludwig "$2" --ludwig-model "$kept/ludwig/model"
fi
