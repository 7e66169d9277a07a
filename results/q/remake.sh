#!/bin/sh
# Accuracy by q and η, on the SBM and on Cora. Run it from the top of a clone; it resumes.
set -eu
out=${1:-runs/q}
. results/graphs.sh

for graph in "--nodes 600" "--graph planetoid/cora --noise uniform"; do
  sweep $graph --seeds 10 --method shannon,adaptive-q
  sweep $graph --seeds 10 --method fixed-q --balanced --q -5,-4,-3,-2,-1,0
done
sweep --nodes 600 --seeds 10 --method learned-q
tsallis-sparse report "$out"
