#!/bin/sh
# Every method on the real graphs, in the folder that TSALLIS_SPARSE_DATA names. It resumes.
set -eu
mkdir -p "${1:-runs/graphs}"
out=$(cd "${1:-runs/graphs}" && pwd)
cd "$TSALLIS_SPARSE_DATA"
sweep() { tsallis-sparse sweep --device cpu --out "$out" --no-report "$@"; }
lastfm() {
  sweep --graph lastfm_asia/lastfm_asia_edges.csv --node-table lastfm_asia/lastfm_asia_target.csv "$@"
}
graphs() {
  sweep --graph planetoid/cora,planetoid/citeseer,npz/chameleon_filtered.npz,npz/texas.npz "$@"
  sweep --graph npz/dblp.npz --split 1%/15% "$@"
  sweep --graph npz/amazon_photo.npz --split 20-per-class/500 "$@"
  sweep --graph npz/blogcatalog.npz --split 5%/15% "$@"
  sweep --graph npz/tolokers.npz "$@"
  lastfm "$@"
}

for method in shannon auto; do
  graphs --method $method --seeds 10 --eta 0
  graphs --method $method --seeds 10 --eta 0.3 --noise uniform,pair
done
graphs --method learned-q,fixed-q,refined,sce,apl,forward,co-teaching,belief,denoised \
  --seeds 3 --eta 0.3 --noise uniform
lastfm --method shannon,learned-q,refined --split 10%/10%,60%/10%,60%/0 --seeds 3 --eta 0
lastfm --method learned-q,refined --warmup 0 --split 10%/10%,60%/10% --seeds 3 --eta 0
sweep --graph planetoid/cora,planetoid/citeseer --preset kipf --method shannon --eta 0 --seeds 20
tsallis-sparse report "$out"
