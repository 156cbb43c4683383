import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, Verbosity, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.register_profile("soak", settings.get_profile("quick"), max_examples=1500)
settings.register_profile(
    "mutation",
    settings.get_profile("quick"),
    max_examples=30,
    phases=[Phase.explicit, Phase.generate],
    report_multiple_bugs=False,
    verbosity=Verbosity.quiet,
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_configure(config):
    config.addinivalue_line("markers", "soak: `make soak` runs it at length")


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


@pytest.fixture
def counts(request):
    """What a test adds here is summed over all the tests, and printed at the end."""
    counter = Counter()
    yield counter
    request.node.user_properties += counter.items()


def pytest_terminal_summary(terminalreporter):
    totals = Counter()
    for report in terminalreporter.getreports(""):
        totals.update(dict(report.user_properties) if report.when == "teardown" else {})
    for name, count in sorted(totals.items()):
        terminalreporter.write_line(f"{count:12,} {name}")
