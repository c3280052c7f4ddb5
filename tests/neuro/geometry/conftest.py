import numpy as np
import pytest


@pytest.fixture(scope="session")
def shapes():
    """Eight conditions as the corners of a cube, of a simplex, and as the leaves of a binary tree."""
    i = np.arange(8)
    return {
        "cube": 2.0 * ((i[:, None] >> np.array([2, 1, 0])) & 1) - 1,
        "simplex": np.eye(8),
        "tree": np.hstack([np.eye(2)[i // 4], np.eye(4)[i // 2], np.eye(8)]),
    }
