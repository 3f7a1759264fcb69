"""Packs the browser's libraries into every build, so that a page needs no CDN.

Their versions and hashes come from package-lock.json. Fetching them takes no Node.
"""

import base64
import hashlib
import io
import json
import os
import tarfile
import urllib.request
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FOLDER = "browser/vendor"
MODULES = {
    "@highlightjs/cdn-assets": "es/highlight.min.js",
    "character-entities": "index.js",
    "marked": "lib/marked.esm.js",
    "temml": "dist/temml.mjs",
}


class PackLibraries(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        locked = json.loads((root / "package-lock.json").read_bytes())["packages"]
        for name in MODULES:
            pin = locked[f"node_modules/{name}"]
            pack(name, pin["version"], pin["integrity"], root / FOLDER / name)
            # Builds leave out what git ignores.
            build_data["artifacts"].append(f"/{FOLDER}/{name}")


def pack(name: str, version: str, integrity: str, folder: Path) -> None:
    receipt, source = folder / "SOURCE", f"{name}@{version} from npm, {integrity}\n"
    if receipt.is_file() and receipt.read_text() == source:
        return
    with tarfile.open(fileobj=io.BytesIO(download(name, version, integrity))) as tarball:
        folder.mkdir(parents=True, exist_ok=True)
        wanted = {f"package/{MODULES[name]}": "index.js"} | {
            path: "LICENSE" for path in tarball.getnames() if path.lower() == "package/license"
        }
        for path, target in wanted.items():
            file = tarball.extractfile(path)
            assert file is not None
            (folder / target).write_bytes(file.read())
    receipt.write_text(source)  # Last, so that an interrupted build starts over.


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
