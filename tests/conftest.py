import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.register_profile("soak", settings.get_profile("quick"), max_examples=3000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the outside test data in ../shared is absent")
    return folder


@pytest.fixture(autouse=True, scope="session")
def quiet_floats():
    """The kernel meets overflow and NaN by design; its entry points silence numpy in the same way."""
    with np.errstate(all="ignore"):
        yield
