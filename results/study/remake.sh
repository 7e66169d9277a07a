#!/bin/sh
# The noise x size study. Run it from the top of a clone; it resumes where it stopped.
set -eu
out=${1:-runs/study}
sweep() { tsallis-sparse sweep --device cpu --out "$out" --no-report "$@"; }
losses() { sweep --method shannon,learned-q,fixed-q --train-count default,150 "$@"; }
controls() {
  sweep --method refined --q default,1 --train-count default,150 "$@"
  sweep --method shannon --val-share 0.2 --train-count default,150 "$@"
}

for run in losses controls; do
  $run --nodes 600 --seeds 32
  $run --nodes 6000 --seeds 10
done
sweep --nodes 600 --seeds 32 --method learned-q --q 1
losses --nodes 60000 --seeds 10 --eta 0,0.2,0.4
controls --nodes 60000 --seeds 10 --eta 0,0.4
losses --nodes 600000 --seeds 5 --eta 0,0.4
# For the figure of step time and memory.
sweep --nodes 600,6000,60000 --seeds 1 --eta 0.4 --backend segment,gather
tsallis-sparse report "$out"
