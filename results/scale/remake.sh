#!/bin/sh
# The whole map, the errors of the predicted costs, the largest sizes, and several processes.
# Run it from the top of a clone, on an idle machine with 24 GB.
set -eu
out=${1:-runs/scale}
tsallis-sparse scale --device cpu --nodes 1000,10000,100000,1000000 --seeds 16,6,3,3 --out "$out"

steps() {
  tsallis-sparse scale --device cpu --seeds 0 --eta 0.4 --method shannon --contender native \
    --degree 10.05 --degree-exponent none --features 4 --hidden 32 "$@"
}
steps --method learned-q --nodes 4000000 --processes 1,2 --out "$out/two-processes"

# A prediction is made and saved before its size is run, in another folder.
steps --contender native,segment,gather --nodes 100000 --predict 1000000 --out "$out/small-predicted"
steps --contender native,segment,gather --nodes 1000000 --out "$out/small-measured"
steps --nodes 1000000 --predict 10000000 --out "$out/standard-predicted"

# One workload from two commands.
tsallis-sparse scale --workload sbm-1m --contender native,jraph --seeds 0 --out "$out/same-time"
python -m bench.peers --workloads sbm-1m --contenders native jraph --rounds 5 \
  --json "$out/same-time/peers.json"

steps --nodes 1000000,3000000,10000000,40000000 --out "$out/standard-measured"
steps --nodes 100000000 --out "$out/largest"
