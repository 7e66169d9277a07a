"""An architecture's products run on the back end that its run names."""

import tsallis_sparse as ts


def test_a_matrix_on_the_back_end_auto_follows_the_run(backend):
    training = ts.prepare(ts.sbm(60), "shannon", architecture="sage", backend=backend)
    layout = {"segment": "SegmentMatrix", "gather": "GatherMatrix", "native": "CsrMatrix"}[backend]
    assert layout in str(training.operands.graph.tree)
