"""Independent random streams, so that one draw never shifts another."""

from enum import IntEnum

import numpy as np

from tsallis_sparse._util.checks import check_count


class Stream(IntEnum):
    """The numbers are part of every seeded result: add to them, never renumber."""

    CLASSES = 0
    EDGES = 1
    FEATURES = 2
    CLASS_MEANS = 3
    DEGREES = 4
    SPLIT = 5
    VALIDATION = 6
    NOISE = 7
    WEIGHTS = 8
    DROPOUT = 9
    CHECKS = 20


def random_stream(seed: int, stream: Stream, *position: int) -> np.random.RandomState:
    check_count("seed", seed, 0)
    # NumPy freezes RandomState's draws across releases. It does not freeze Generator's.
    entropy = np.random.SeedSequence(seed, spawn_key=(int(stream), *position))
    return np.random.RandomState(np.random.PCG64(entropy))
