#!/bin/sh
# The other kinds of noise, at 600 nodes.
set -eu
sweep() { tsallis-sparse sweep --device cpu --noise uniform,pair,instance --eta 0.3 --seeds 32 "$@"; }
sweep --out "${1:-runs/noise}" --method shannon,learned-q,fixed-q --no-report
sweep --out "${1:-runs/noise}" --method refined --q default,1
