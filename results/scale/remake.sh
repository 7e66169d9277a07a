#!/bin/sh
# The default run, and the errors of its predictions. Run it from the top of a clone, on an idle machine.
set -eu
out=${1:-runs/scale}
tsallis-sparse scale --device cpu --out "$out"

# A prediction is made and saved before its size is run, in another folder.
check() {
  name=$1 contenders=$2 small=$3 large=$4
  shift 4
  set -- --device cpu --seeds 0 --eta 0.4 --method shannon --contender "$contenders" \
    --degree 10.05 --degree-exponent none --features 4 --hidden 32 "$@"
  tsallis-sparse scale "$@" --nodes "$small" --predict "$large" --out "$out/$name-predicted"
  tsallis-sparse scale "$@" --nodes "$large" --out "$out/$name-measured"
}
check standard native 1000000 10000000
check skewed native 1000000 10000000 --degree 8 --degree-exponent 2.4 --seed 1
check wide native 1000000 10000000 --degree 5 --features 16 --hidden 64
check small native,segment,gather 100000 1000000
