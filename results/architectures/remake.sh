#!/bin/sh
# Whether the gain under pair noise holds for other models. Run it from the top of a clone; it resumes.
set -eu
tsallis-sparse scale --device cpu --architecture gcn,sage,appnp,gat --nodes 1000,10000 --seeds 8,4 \
  --noise resample,pair --eta 0.4 --out "${1:-runs/architectures}"
