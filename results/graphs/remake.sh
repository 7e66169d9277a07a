#!/bin/sh
# The tables on real graphs. TSALLIS_SPARSE_DATA names the folder that holds them.
set -eu
mkdir -p "${1:-runs/graphs}"
out=$(cd "${1:-runs/graphs}" && pwd)
cd "$TSALLIS_SPARSE_DATA"
sweep() { tsallis-sparse sweep --device cpu --out "$out" --no-report "$@"; }
methods() {
  set -- --graph planetoid/cora,planetoid/citeseer,npz/chameleon_filtered.npz --seeds 10 "$@"
  sweep --method shannon,fixed-q "$@"
  sweep --method refined --q default,1 "$@"
}

sweep --graph planetoid/cora,planetoid/citeseer --preset kipf --method shannon --eta 0 --seeds 20
methods --eta 0
methods --eta 0.3 --noise uniform,pair
tsallis-sparse report "$out"
