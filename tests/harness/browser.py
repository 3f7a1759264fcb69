"""Real Chromium for the tests, through Playwright."""

import shutil

import pytest
from playwright.async_api import async_playwright, expect

from .docs import page

PATIENCE_MS = 20_000


async def load_axe(tab):
    await tab.evaluate(page("node_modules/axe-core/axe.min.js") + ";0")  # Its value is large.


def installed_chromium():
    """The system's browser. With None, Playwright looks for the one that it downloads."""
    # The shell comes first: the whole browser spends seconds on each test's window.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@pytest.fixture(scope="session")
async def chromium():
    async with async_playwright() as playwright:
        chromium = await playwright.chromium.launch(executable_path=installed_chromium())
        yield chromium
        await chromium.close()


@pytest.fixture
async def browser(chromium):
    """A fresh profile, whose pages are tabs. An uncaught error in any of them fails the test."""
    expect.set_options(timeout=PATIENCE_MS)
    uncaught = []
    # An animation would have the browser draw sixty frames a second.
    async with await chromium.new_context(reduced_motion="reduce") as profile:
        profile.set_default_timeout(PATIENCE_MS)
        profile.on("weberror", lambda event: uncaught.append(event.error))
        yield profile
    assert not uncaught
