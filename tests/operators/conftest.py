import zlib

import numpy as np
import pytest

from operators.harness import SEED


@pytest.fixture
def rng(request):
    """Seeded by the test's name. SARDONYX_TEST_SEED draws other cases."""
    return np.random.default_rng([SEED, zlib.crc32(request.node.name.encode())])


@pytest.fixture(autouse=True)
def _quiet_numpy():
    """Overflow and NaN are among the cases."""
    with np.errstate(all="ignore"):
        yield
