"""What a stage of training, and a method, answer with."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from tsallis_sparse._util.arrays import Float
from tsallis_sparse.saved.predictors import Predictor


class Fit(NamedTuple):
    """What `Trainer.train` returns, and what a method may return.

    Attributes:
        probabilities: [nodes, K], for every node.
        predictor: What a saved model keeps. Without one it keeps only the probabilities.
        details: More fields for the result and the record, such as `estimated_noise`.
        portable: False if the predictor reads features that only its method can make.

    >>> def neighbours(trainer, data):
    ...     votes = (data.labels[:, None] == np.arange(data.num_classes)).astype(np.float32)
    ...     return ts.Fit(trainer.graph.smooth(votes, 5, 0.9), details={"rounds": 5})
    >>> ts.fit(ts.sbm(600), neighbours).details
    {'rounds': 5}
    """

    probabilities: Float[np.ndarray, "nodes classes"]
    predictor: Predictor | None = None
    details: Mapping[str, Any] = MappingProxyType({})
    portable: bool = True
