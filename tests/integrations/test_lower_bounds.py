"""Sessionwire works on the oldest versions that it declares, and so fits beside other packages."""

import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from harness.docs import ROOT, page

PROJECT = tomllib.loads(page("pyproject.toml"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
SERVER_EXTRAS = ["postgres", "pydantic"]
ADAPTER_EXTRAS = [name for name in EXTRAS if name not in SERVER_EXTRAS]

OLDEST_FASTAPI = "fastapi==0.110.1"
TEST_TOOLS = [
    "pytest-asyncio",
    "pytest-timeout",
    "pytest-xdist",
    "asyncpg",
    "httpx",
    "playwright",
    "psutil",
]

# Where each dependency is used the most.
SERVER_TESTS = [
    "tests/server/test_framing.py",
    "tests/server/test_mounted.py",
    "tests/server/test_cache.py",
    "tests/server/test_monitoring.py",
    "tests/http/test_guards.py",
    "tests/http/test_jwks.py",
    "tests/client/test_connecting.py",
    "tests/client/test_threads.py",
    "tests/features/test_analysis.py",
    "tests/features/test_form_dialects.py",
    "tests/embedding/test_form_models.py",
    "tests/embedding/test_wrapping.py",
    "tests/stores/test_conformance.py",
    "--deselect=tests/stores/test_conformance.py::test_logs_stay_apart",  # Slow.
    "tests/test_cli_sessions.py",
    "tests/test_workers.py::test_dead_workers_are_replaced_and_none_outlives_the_parent",
]
ADAPTER_TESTS = [
    "tests/adapters/test_agui.py",
    "tests/adapters/test_openai.py",
    "tests/integrations/test_models.py",
]

pytestmark = pytest.mark.timeout(600)


def run(*command, **options):
    done = subprocess.run(command, cwd=ROOT, text=True, capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments, **options):
    return run(sys.executable, "-m", "uv", *arguments, **options)


def at_bounds(requirements):
    """A requirement with no bound, like pydantic-core, has its version from another package."""
    return [text.replace(">=", "==") for text in requirements if Requirement(text).specifier]


def of_extras(names):
    return [text for name in names for text in EXTRAS[name]]


def pass_with(folder, packages, tests):
    uv("venv", "--python", sys.executable, folder)
    uv("pip", "install", "--python", folder, "--editable", ROOT, *packages, *TEST_TOOLS)
    run(folder / "bin/pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *tests)


def test_the_server_and_the_client(tmp_path):
    oldest = at_bounds(PROJECT["dependencies"] + of_extras(SERVER_EXTRAS))
    pass_with(tmp_path, [*oldest, OLDEST_FASTAPI, "email-validator"], SERVER_TESTS)


def test_the_adapters(tmp_path):
    """Apart from the server's test, since these packages need a newer Pydantic than it does."""
    own = [text for text in of_extras(ADAPTER_EXTRAS) if Requirement(text).name != "pydantic"]
    pass_with(
        tmp_path,
        [*at_bounds(own), "fastapi", "mistral-common", "pydantic-ai-slim[ag-ui]"],
        ADAPTER_TESTS,
    )


def test_it_resolves_beside_supabase():
    # Without a bound, the resolver could settle for an early supabase that pins nothing.
    resolved = uv("pip", "compile", "--all-extras", "pyproject.toml", "-", input="supabase>=2.34")
    assert "\nsupabase==" in resolved
    assert "\nwebsockets==" in resolved
