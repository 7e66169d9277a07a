#!/bin/sh
# Whether the gain under pair noise holds on other graphs. Run it from the top of a clone; it resumes.
set -eu
out=${1:-runs/pair}
. results/graphs.sh

both() {
  sweep --noise pair --eta 0.4 --method shannon --weight-decay 0,5e-4,5e-3,2e-2 "$@"
  sweep --noise pair --eta 0.4 --method adaptive-q "$@"
}
model() { both --nodes 30000 --seeds 5 --split 20%/5% "$@"; }
model
sweep --noise pair --eta 0.4 --nodes 30000 --seeds 5 --split 20%/5% --method apl,sce,refined,learned-q
model --homophily 0.6
model --homophily 0.95
model --classes 2
model --classes 10 --features 10
model --split 2%/0.5%,60%/15%
both --graph npz/pubmed_gpt.npz,npz/dblp.npz,npz/agnews_crowd.npz --seeds 4 --split 20%/5%
tsallis-sparse report "$out" --tune weight-decay
