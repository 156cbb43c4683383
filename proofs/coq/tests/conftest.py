import os

import numpy as np
import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "soak: `make soak` runs it at length")


@pytest.fixture(autouse=True)
def built():
    if "OUTWARD_PROVED" not in os.environ:
        pytest.skip("`make proved` builds the proved checker, and runs these")
    with np.errstate(all="ignore"):
        yield
