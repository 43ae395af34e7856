import pytest

import sardonyx as sx


@pytest.fixture(autouse=True)
def default_limits():
    yield
    sx.set_limits(**dict.fromkeys(sx.get_limits()))
