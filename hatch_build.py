"""Packs the browser's libraries into every build, so that a page needs no CDN.

Their versions and hashes come from package-lock.json. Fetching them takes no Node, and writes
nothing into the source tree: an editable install gets them in site-packages, like any other.
"""

import base64
import hashlib
import io
import json
import os
import tarfile
import urllib.request
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FOLDER = "browser/vendor"
MODULES = {
    "@highlightjs/cdn-assets": "es/highlight.min.js",
    "character-entities": "index.js",
    "marked": "lib/marked.esm.js",
    "temml": "dist/temml.mjs",
}

# Python cached this file's bytecode in the source tree when hatchling loaded it.
with suppress(OSError):
    _bytecode = Path(cache_from_source(__file__))
    _bytecode.unlink()
    _bytecode.parent.rmdir()


class PackLibraries(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        locked = json.loads((root / "package-lock.json").read_bytes())["packages"]
        self._downloads = TemporaryDirectory()
        for name in MODULES:
            pin = locked[f"node_modules/{name}"]
            source = f"{name}@{pin['version']} from npm, {pin['integrity']}\n"
            folder = root / FOLDER / name  # An sdist has it already, and so builds offline.
            if not (folder / "SOURCE").is_file() or (folder / "SOURCE").read_text() != source:
                folder = Path(self._downloads.name, name)
                unpack(name, download(name, pin["version"], pin["integrity"]), folder)
                (folder / "SOURCE").write_text(source)
            build_data["force_include"][str(folder)] = f"{FOLDER}/{name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._downloads.cleanup()


def unpack(name: str, content: bytes, folder: Path) -> None:
    folder.mkdir(parents=True)
    with tarfile.open(fileobj=io.BytesIO(content)) as tarball:
        wanted = {f"package/{MODULES[name]}": "index.js"} | {
            path: "LICENSE" for path in tarball.getnames() if path.lower() == "package/license"
        }
        for path, target in wanted.items():
            file = tarball.extractfile(path)
            assert file is not None
            (folder / target).write_bytes(file.read())


def download(name: str, version: str, integrity: str) -> bytes:
    registry = (
        os.environ.get("npm_config_registry")  # noqa: SIM112 (npm reads both spellings.)
        or os.environ.get("NPM_CONFIG_REGISTRY")
        or "https://registry.npmjs.org"
    )
    url = f"{registry.rstrip('/')}/{name}/-/{Path(name).name}-{version}.tgz"
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content: bytes = response.read()
    except OSError as error:
        raise RuntimeError(
            f"Could not fetch {name} {version} from the npm registry: {error}. "
            "To use a mirror, set npm_config_registry."
        ) from error
    algorithm, _, digest = integrity.partition("-")
    if hashlib.new(algorithm, content).digest() != base64.b64decode(digest):
        raise RuntimeError(f"{name} {version} does not match its hash in package-lock.json.")
    return content
