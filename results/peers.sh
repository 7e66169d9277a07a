#!/bin/sh
# The published race. Run it from the top of a clone, on an idle machine with 24 GB, PyTorch and PyG.
# TSALLIS_SPARSE_DATA names the public graphs' folder, and PYTORCH may name another Python for those two.
set -eu
out=${1:-runs/peers}
mkdir -p "$out"
race() {
  python -m bench.peers --rounds 5 --json "$out/peers.json" --markdown "$out/peers.md" \
    --python "torch-*=${PYTORCH:-python}" --python "pyg-*=${PYTORCH:-python}" "$@"
}
narrow="native jax-by-hand jax-one-pass torch-one-pass"
race --workloads sbm-10m --contenders $narrow
race --workloads sage-100k appnp-100k gat-100k --contenders native jraph-sorted pyg-csr pyg-edges
race --workloads sbm-1m power-law-1m --contenders $narrow jraph pyg-csr
race --workloads sbm-600 --contenders $narrow jraph pyg-csr pyg-edges
race --workloads cora photo blogcatalog wide-100k deep-169k \
  --contenders native jax-by-hand torch-compiled jraph pyg-csr
