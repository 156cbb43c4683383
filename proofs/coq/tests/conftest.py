import os

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def built():
    if "OUTWARD_PROVED" not in os.environ:
        pytest.skip("`make proved` builds the proved checker, and runs these")
    with np.errstate(all="ignore"):
        yield
