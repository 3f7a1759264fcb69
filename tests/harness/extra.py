"""`make test` leaves the tests with the mark `extra` to `make test-extra`.

Mark a slow test whose subject is a whole server process, so that `make test` stays in five minutes.
"""

import pytest

from .docs import ROOT

# Other browsers and packages, packaging, the examples and the tools. These all get the mark.
PATHS = [
    ROOT / "tests/browser/engines",
    ROOT / "tests/browser/test_package.py",
    ROOT / "tests/integrations",
    ROOT / "tests/test_bench.py",
    ROOT / "tests/test_chaos.py",
    ROOT / "tests/test_examples.py",
    ROOT / "tests/test_packaging.py",
]


def seeds(first, *others):
    """For `parametrize`: only the first seed of a slow property test is in `make test`."""
    return [first, *(pytest.param(seed, marks=pytest.mark.extra) for seed in others)]


def pytest_configure(config):
    config.addinivalue_line("markers", "extra: runs under `make test-extra`, not `make test`")


def pytest_ignore_collect(collection_path, config):
    """Some import packages that `make test` doesn't install."""
    return (config.option.markexpr == "not extra" and collection_path in PATHS) or None


def pytest_itemcollected(item):
    if any(map(item.path.is_relative_to, PATHS)):
        item.add_marker("extra")
