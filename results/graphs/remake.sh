#!/bin/sh
# auto and adaptive-q on the public graphs, at their defaults. Run it from the top of a clone; it resumes.
set -eu
out=${1:-runs/graphs}
. results/graphs.sh

nine_graphs --method shannon,auto,adaptive-q --seeds 10 --eta 0
nine_graphs --method shannon,auto --seeds 10 --eta 0.3 --noise uniform,pair
sweep --graph planetoid/cora,planetoid/citeseer --preset kipf --method shannon --eta 0 --seeds 20
tsallis-sparse report "$out"
