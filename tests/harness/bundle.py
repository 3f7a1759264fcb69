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
CORE = ["index.js", "guest.js", "storage.js", "core/wire.js"]
CHAT = ["widget.js", "chat/markdown.js"]
# Each also imports the files beside it here. They then share one chunk, and a page needs fewer.
ENTRIES = {
    **dict.fromkeys([*CORE, "forms.js"], CORE),
    **dict.fromkeys([*CHAT, "dashboard/main.js"], CORE + CHAT),
}


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    folder = shutil.copytree(client_files.FOLDER, tmp_path_factory.mktemp("bundle") / "browser")
    command = [ROOT / "node_modules/.bin/esbuild", "--bundle", "--splitting", "--format=esm"]
    command += ["--external:./vendor.js", "--ignore-annotations"]
    command += ["--outdir=.", "--allow-overwrite", "--log-level=error"]
    for number, (name, others) in enumerate(ENTRIES.items()):
        imports = "".join(f'import "./{other}";' for other in others)
        (folder / f"entry{number}.js").write_text(f'{imports} export * from "./{name}";')
        command.append(f"{name.removesuffix('.js')}=entry{number}.js")
    subprocess.run(command, cwd=folder, check=True)
    return folder


@pytest.fixture
def bundled(bundle, monkeypatch):
    """The servers that this test starts serve the bundle, and a profile asks once for each file."""
    monkeypatch.setattr(client_files, "FOLDER", bundle)
    monkeypatch.setitem(client_files.HEADERS, "Cache-Control", "max-age=3600")
