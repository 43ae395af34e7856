import os
import zlib

import numpy as np
import pytest


@pytest.fixture
def rng(request):
    """Seeded by the test's name. SARDONYX_TEST_SEED draws other cases."""
    seed = int(os.environ.get("SARDONYX_TEST_SEED", "0"))
    return np.random.default_rng([seed, zlib.crc32(request.node.name.encode())])


@pytest.fixture(autouse=True)
def _quiet_numpy():
    """Overflow and NaN are among the cases."""
    with np.errstate(all="ignore"):
        yield
