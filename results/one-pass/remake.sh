#!/bin/sh
# The one-pass form against 2689ec8 and against the layered form. Run it from the top of a clone, on an idle machine.
set -eu
out=${1:-runs/one-pass}
mkdir -p "$out"
PYTHONPATH=. python results/one-pass/against.py 2689ec8 "$out/against.json"
python -m bench.gate 2689ec8 --json "$out/gate.json" --time-limit 240 \
  --only backend --only compil --only preparation --only generation \
  --only step/600 --only step/100k --only step/wide --only step/layered --workload power-law-1m \
  --workload cora --workload photo --workload blogcatalog --workload deep-169k
python -m bench.studies.forms "$out/forms.json"
tsallis-sparse profile --workload sbm-10m --device cpu --out "$out/trace" --json > "$out/profile.json"
for flags in "2 --nodes 1000" "2 --nodes 1000000" "8 --nodes 100000"; do
  for method in learned-q adaptive-q; do
    echo "$flags --method $method: $(python -m bench.studies.traffic $flags --method $method)"
  done
done > "$out/traffic.txt"
