"""The browser's modules in a few files, as a bundler gives them to an app.

Loading a hundred modules one by one is half of what a page costs a test. The tests of the demo and
of the dashboard's panels, and those in other browsers, load them that way.
"""

import shutil
import subprocess

import pytest

from sessionwire.transport.http import client_files

from .docs import ROOT

# What pages import. These share one copy of each module, and any other file is served as it is.
ENTRIES = [
    "index.js",
    "forms.js",
    "guest.js",
    "storage.js",
    "widget.js",
    "chat/markdown.js",
    "core/wire.js",
    "dashboard/main.js",
]


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    folder = shutil.copytree(client_files.FOLDER, tmp_path_factory.mktemp("bundle") / "browser")
    options = ["--bundle", "--splitting", "--format=esm", "--external:./vendor.js"]
    options += ["--outdir=.", "--allow-overwrite", "--log-level=error"]
    subprocess.run([ROOT / "node_modules/.bin/esbuild", *ENTRIES, *options], cwd=folder, check=True)
    return folder


@pytest.fixture
def bundled(bundle, monkeypatch):
    """The servers that this test starts serve the bundle."""
    monkeypatch.setattr(client_files, "FOLDER", bundle)
