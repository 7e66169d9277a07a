#!/bin/sh
# The noise x size study, with every method tuned. Run it from the top of a clone; it resumes.
set -eu
out=${1:-runs/study}
sweep() {
  tsallis-sparse sweep --device cpu --out "$out" --no-report --val-share 0.2 \
    --method shannon,learned-q,fixed-q,adaptive-q,refined --weight-decay 0,5e-4,5e-3,2e-2 "$@"
}

sweep --nodes 600 --seeds 20 --eta 0,0.4
sweep --nodes 600 --seeds 20 --eta 0.3 --noise pair,instance
sweep --nodes 6000 --seeds 10 --eta 0,0.4 --train-count default,150
sweep --nodes 60000 --seeds 5 --eta 0.4 --train-count default,150
tsallis-sparse report "$out" --tune weight-decay
