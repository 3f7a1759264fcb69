"""Every test here runs in Firefox and in WebKit. `site` opens its tabs there."""

import pytest

from harness.engines import Firefox, WebKit
from harness.tabs import Browser


@pytest.fixture(
    scope="session",
    # A group stays on one worker, so that each browser starts once.
    params=[pytest.param(e, marks=pytest.mark.xdist_group(e.__name__)) for e in (Firefox, WebKit)],
)
def engine(request, tmp_path_factory):
    engine = request.param(tmp_path_factory.mktemp("browser"))
    yield engine
    engine.quit()


@pytest.fixture
async def browser(engine):
    """Its storage is empty, as each test's server is a new origin. An uncaught error fails it."""
    browser = Browser(engine)
    yield browser
    await browser.close()


@pytest.fixture
def bundled():
    """These browsers load the modules one by one, as the server has them."""
