"""Short names for the peers in this folder, which enter a race as any user's contender does."""

from pathlib import Path

from tsallis_sparse.measure.rivals import BUILT_IN

PEERS = {
    "jax-by-hand": "in_jax.py:segment_sum",
    "jax-one-pass": "in_jax.py:one_pass",
    "jax-cusparse": "in_jax.py:cusparse",
    "jraph-sorted": "in_jraph.py:steps",
    "torch-by-hand": "in_torch.py:by_hand",
    "torch-compiled": "in_torch.py:compiled",
    "torch-one-pass": "in_torch.py:one_pass",
    **{f"pyg-{form}": f"in_pyg.py:{form}" for form in ("csr", "edges", "compiled")},
}
NAMES = list(dict.fromkeys(["native", *BUILT_IN, *PEERS]))


def full_name(name: str) -> str:
    return str(Path(__file__).parent / PEERS[name]) if name in PEERS else name
