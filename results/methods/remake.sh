#!/bin/sh
# Every method on the public graphs, each tuned. Run it from the top of a clone; it resumes.
set -eu
out=${1:-runs/methods}
. results/graphs.sh

nine_graphs --seeds 3 --eta 0.3 --noise uniform --weight-decay 0,5e-4,5e-3 --method \
  shannon,adaptive-q,learned-q,fixed-q,refined,sce,apl,forward,co-teaching,belief,denoised,auto
tsallis-sparse report "$out" --tune weight-decay
