"""The package works once installed: away from the checkout, with only what it declares.

A clean environment gets links to the dependencies that are installed here, and a folder filled from
npm's cache stands in for its registry.
"""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import venv
from importlib.metadata import distribution, packages_distributions
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from websockets.sync.client import connect

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DEPENDENCIES = [Requirement(text) for text in PYPROJECT["project"]["dependencies"]]
BUILD_TOOLS = [Requirement(text) for text in PYPROJECT["build-system"]["requires"]]
LIBRARIES = {
    "@highlightjs/cdn-assets": "es/highlight.min.js",
    "character-entities": "index.js",
    "marked": "lib/marked.esm.js",
    "temml": "dist/temml.mjs",
}
BY_PRODUCTS = {"__pycache__", "node_modules", "types"}
INSTALLED_AS = dict.fromkeys(ROOT.glob("*/sessionwire"), "sessionwire")
INSTALLED_AS[ROOT / "browser"] = "sessionwire/browser"
SOURCES = {
    target / path.relative_to(package): path
    for package, target in INSTALLED_AS.items()
    for path in package.rglob("*")
    if path.is_file()
    and BY_PRODUCTS.isdisjoint(path.relative_to(package).parts)
    and not path.name.startswith(".")
    and not path.is_relative_to(ROOT / "browser" / "vendor")
}


def link(requirements, directory, extras=()):
    """Make these installed packages, and all that they require, visible in a directory."""
    for requirement in requirements:
        marker = requirement.marker
        if marker and not any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            continue
        installed = distribution(requirement.name)
        for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (directory / name).exists():
                (directory / name).symlink_to(installed.locate_file(name))
        link(map(Requirement, installed.requires or ()), directory, requirement.extras)


@pytest.fixture
def registry(tmp_path, monkeypatch):
    pins = json.loads((ROOT / "package.json").read_text())["devDependencies"]
    registry = tmp_path / "registry"
    registry.mkdir()
    wanted = [f"{name}@{pins[name]}" for name in LIBRARIES]
    subprocess.run(["npm", "pack", "--prefer-offline", *wanted], cwd=registry, check=True)
    for name in LIBRARIES:
        (registry / name / "-").mkdir(parents=True)
        file = f"{Path(name).name}-{pins[name]}.tgz"
        (tarball,) = registry.glob(f"*{file}")
        tarball.rename(registry / name / "-" / file)
    monkeypatch.setenv("npm_config_registry", registry.as_uri())
    return registry


@pytest.fixture
def checkout(tmp_path, registry, monkeypatch):
    """A new repository with the working tree, committed or not, on a system without Node."""
    checkout, programs = tmp_path / "checkout", tmp_path / "programs"
    programs.mkdir()
    (programs / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(programs))
    subprocess.run(["git", "init", "--quiet", checkout], check=True)
    git = ["git", "--git-dir", checkout / ".git", "--work-tree", ROOT]
    git += ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "add", "."], cwd=ROOT, check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "-m", "Test"], check=True)
    subprocess.run(["git", "-C", checkout, "checkout", "--quiet", "."], check=True)
    return checkout


def build(kind, checkout):
    command = [sys.executable, "-m", "build", "--no-isolation", f"--{kind}", checkout]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def sdist(checkout, registry):
    """pip makes a wheel of it, with no registry left to ask."""
    for folder in "types", "node_modules":
        (checkout / "browser" / folder).mkdir()
        (checkout / "browser" / folder / "index.d.ts").touch()
    built = build("sdist", checkout)
    assert built.returncode == 0, built.stdout
    shutil.rmtree(registry)
    (archive,) = checkout.glob("dist/*.tar.gz")
    with tarfile.open(archive) as tarball:
        assert all(BY_PRODUCTS.isdisjoint(name.split("/")) for name in tarball.getnames())
    return archive


def git_url(checkout, registry):
    assert not (checkout / "browser" / "vendor").exists()
    return f"git+{checkout.as_uri()}"


def install(source, environment, tools):
    """Returns the environment's site-packages."""
    venv.create(environment, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    link(DEPENDENCIES, site_packages)
    tools.mkdir()
    link(BUILD_TOOLS, tools)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin" / "python"]
    subprocess.run(
        [*pip, "install", "--no-index", "--no-build-isolation", "--no-cache-dir", source],
        env=os.environ | {"PYTHONPATH": str(tools)},
        check=True,
    )
    return site_packages


@pytest.mark.parametrize("make_source", [sdist, git_url])
def test_an_installed_copy_serves_the_demo(make_source, checkout, registry, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    environment = tmp_path / "environment"
    site_packages = install(make_source(checkout, registry), environment, tmp_path / "tools")
    assert [name for name in SOURCES if not (site_packages / name).is_file()] == []

    locate = "import sessionwire.client; print(*sessionwire.__path__)"
    location = subprocess.check_output([environment / "bin" / "python", "-c", locate], text=True)
    assert location.strip() == str(site_packages / "sessionwire")

    command = [environment / "bin" / "sessionwire", "serve", "--demo", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            addresses = (re.search(r"127\.0\.0\.1:\d+", line) for line in server.stdout)
            address = next(filter(None, addresses))[0]
            with httpx.Client(base_url=f"http://{address}", trust_env=False) as http:
                assert "demo/page.js" in http.get("/").text
                assert "javascript" in http.get("/demo/page.js").headers["content-type"]
                assert http.get("/readyz").status_code == 200
                assert "v1/client/dashboard/main.js" in http.get("/admin").text
                assert http.get("/v1/client/dashboard/main.js").status_code == 200
                libraries = http.get("/v1/client/vendor.js").text
                for name, module in LIBRARIES.items():
                    original, packed = ROOT / "node_modules" / name, f"/v1/client/vendor/{name}"
                    assert f'"./vendor/{name}/index.js"' in libraries
                    assert (
                        http.get(f"{packed}/index.js").content == (original / module).read_bytes()
                    )
                    (terms,) = original.glob("[Ll][Ii][Cc]*")
                    assert http.get(f"{packed}/LICENSE").content == terms.read_bytes()
            with connect(f"ws://{address}/v1/ws", proxy=None) as socket:
                socket.send('{"type": "hello"}')
                assert "welcome" in socket.recv(timeout=20)
        finally:
            server.kill()


def test_a_build_refuses_a_library_that_is_altered_or_missing(checkout, registry):
    (tarball,) = registry.glob("marked/-/*.tgz")
    tarball.write_bytes(tarball.read_bytes() + b"\0")
    assert "does not match its hash" in build("wheel", checkout).stdout
    tarball.unlink()
    assert "Could not fetch marked" in build("wheel", checkout).stdout
    assert not list(checkout.glob("dist/*"))


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def requirements_of(module):
    project, groups = PYPROJECT["project"], PYPROJECT["dependency-groups"]
    optional = {
        "sessionwire/adapters/agui/": project["optional-dependencies"]["ag-ui"],
        "sessionwire/adapters/_models/tools.py": project["optional-dependencies"]["openai"],
        "sessionwire/features/forms/pydantic/": project["optional-dependencies"]["pydantic"],
        "sessionwire/features/custom/": project["optional-dependencies"]["pydantic"],
        "sessionwire/storage/postgres/": project["optional-dependencies"]["postgres"],
        "sessionwire/demo/model/endpoint.py": groups["endpoint"],
        "sessionwire/demo/model/local.py": groups["local-model"],
    }
    more = [texts for start, texts in optional.items() if module.as_posix().startswith(start)]
    return DEPENDENCIES + [Requirement(text) for texts in more for text in texts]


def test_every_import_is_a_declared_dependency():
    owners = packages_distributions()
    for module, path in SOURCES.items():
        if path.suffix == ".py":
            declared = {canonicalize_name(each.name) for each in requirements_of(module)}
            for package in set(imported_packages(path)) - sys.stdlib_module_names - {"sessionwire"}:
                names = map(canonicalize_name, owners.get(package, [package]))
                assert declared.intersection(names), f"{module} imports {package}"
