#!/bin/sh
# How much the GCN leaves on the SBM. Run it from the top of a clone; it resumes where it stopped.
set -eu
out=${1:-runs/belief}
sweep() {
  tsallis-sparse sweep --device cpu --out "$out" --no-report \
    --method belief,auto,learned-q,refined "$@"
}

sweep --train-count default,150 --eta 0,0.4,0.6 --nodes 600 --seeds 5
sweep --train-count default,150 --eta 0,0.4,0.6 --nodes 6000 --seeds 2
sweep --train-count default,150 --eta 0.4,0.6 --nodes 60000 --seeds 1
sweep --train-count default,150 --eta 0.6 --nodes 600000 --seeds 1
for graph in "--homophily 0.55" "--homophily 0.02 --degree 20" "--degree-exponent 2.5"; do
  sweep --train-count 150 --eta 0.4 --nodes 3000 --seeds 10 $graph
done
tsallis-sparse report "$out"
