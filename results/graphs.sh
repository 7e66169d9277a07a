# What the scripts on public graphs share. TSALLIS_SPARSE_DATA names their folder.
mkdir -p "$out"
out=$(cd "$out" && pwd)
cd "$TSALLIS_SPARSE_DATA"
sweep() { tsallis-sparse sweep --device cpu --out "$out" --no-report "$@"; }
lastfm() {
  sweep --graph lastfm_asia/lastfm_asia_edges.csv --node-table lastfm_asia/lastfm_asia_target.csv "$@"
}
nine_graphs() {
  sweep --graph planetoid/cora,planetoid/citeseer,npz/chameleon_filtered.npz,npz/texas.npz "$@"
  sweep --graph npz/dblp.npz --split 1%/15% "$@"
  sweep --graph npz/amazon_photo.npz --split 20-per-class/500 "$@"
  sweep --graph npz/blogcatalog.npz --split 5%/15% "$@"
  sweep --graph npz/tolokers.npz "$@"
  lastfm "$@"
}
