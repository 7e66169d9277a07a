#!/bin/sh
# The law of accuracy, fitted up to 10,000 nodes, against runs at 100,000 and a million.
# Run it from the top of a clone, after results/scale/remake.sh, whose map is the standard graph's.
set -eu
out=${1:-runs/law}
map() {
  tsallis-sparse scale --device cpu --contender native --method adaptive-q \
    --degree 10.05 --degree-exponent none --features 4 --hidden 32 "$@"
}
predict() { map --nodes 1000,10000 --predict 100000,1000000 --target-accuracy 0.9 "$@"; }
check() {
  name=$1
  shift
  predict "$@" --out "$out/$name-predicted"
  map "$@" --nodes 100000,1000000 --seeds 2,1 --out "$out/$name-measured"
}
predict --out "$out/standard-predicted"
check sparse --degree 6 --homophily 0.7 --split 8%/2%
check skewed --degree-exponent 2.5 --classes 3 --features 3 --split 4%/1%
python results/law/errors.py "$out/standard-predicted" runs/scale "$out"/sparse-p* "$out"/sparse-m* \
  "$out"/skewed-p* "$out"/skewed-m*
