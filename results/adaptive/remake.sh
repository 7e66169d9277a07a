#!/bin/sh
# adaptive-q against cross-entropy, on noisy public graphs. Run it from the top of a clone; it resumes.
set -eu
out=${1:-runs/adaptive}
. results/graphs.sh

both="--method shannon,adaptive-q --seeds 10 --weight-decay 0,5e-4,5e-3,2e-2"
sweep $both --graph planetoid/cora --split 20-per-class/500,20%/10% --noise uniform --eta 0.4
sweep $both --graph planetoid/cora --split 20%/10% --noise pair --eta 0.3
both="$both --noise uniform --eta 0.3"
sweep $both --graph planetoid/citeseer --split 20%/10%
sweep $both --graph npz/dblp.npz --split 1%/15%,20%/10%
sweep $both --graph npz/amazon_photo.npz --split 20-per-class/500
sweep $both --graph npz/blogcatalog.npz --split 5%/15%
lastfm $both --split 60%/10%
tsallis-sparse report "$out"
mv "$out/summary.csv" "$out/untuned.csv"
tsallis-sparse report "$out" --tune weight-decay
