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

# Where it can fail: by locking in, without noise, and by keeping a lucky step.
out=$out/safety
flickr="--method shannon,adaptive-q --graph npz/flickr.npz --split 5%/15% --noise uniform --eta 0.3"
sweep $flickr --seeds 50
for seed in 701 2004 2008; do sweep $flickr --seed $seed --seeds 1; done  # These have locked in.
nine_graphs --method shannon,adaptive-q --seeds 10 --eta 0
generated="--method shannon,adaptive-q --nodes 1000,10000 --split 20%/5% --seeds 16"
sweep $generated --noise pair --eta 0.4
sweep $generated --noise resample --eta 0.8
tsallis-sparse report "$out"
