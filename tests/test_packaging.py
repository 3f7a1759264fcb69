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
import zipfile
from importlib.metadata import distribution, packages_distributions
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from playwright.async_api import expect

from harness.docs import ROOT, blocks, page
from harness.process import uvicorn
from harness.widget import part, say

PYPROJECT = tomllib.loads(page("pyproject.toml"))
VERSION = PYPROJECT["project"]["version"]
DEPENDENCIES = [Requirement(text) for text in PYPROJECT["project"]["dependencies"]]
BUILD_TOOLS = [Requirement(text) for text in PYPROJECT["build-system"]["requires"]]
LIBRARIES = {
    "@highlightjs/cdn-assets": "es/highlight.min.js",
    "character-entities": "index.js",
    "marked": "lib/marked.esm.js",
    "temml": "dist/temml.mjs",
}
VENDORED = [
    f"browser/vendor/{name}/{file}"
    for name in LIBRARIES
    for file in ("index.js", "LICENSE", "SOURCE")
]
BUILD_FILES = ["LICENSE", "README.md", "hatch_build.py", "package-lock.json", "pyproject.toml"]
# What may lie about in a checkout. No build takes it, and the outdated library is never served.
STRAYS = [
    "notes.txt",
    "browser/node_modules/index.js",
    "browser/types/index.d.ts",
    "browser/vendor/marked/index.js",
]
NOT_PACKED = {"__pycache__", "node_modules", "types", "vendor"}
NOT_PACKED |= {"package.json", "tsconfig.json", "typings"}
INSTALLED_AS = dict.fromkeys(ROOT.glob("*/sessionwire"), "sessionwire")
INSTALLED_AS[ROOT / "browser"] = "sessionwire/browser"
SOURCES = {
    target / path.relative_to(package): path
    for package, target in INSTALLED_AS.items()
    for path in package.rglob("*")
    if path.is_file()
    and NOT_PACKED.isdisjoint(path.relative_to(package).parts)
    and not path.name.startswith(".")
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
    command += ["--outdir", checkout.parent / "dist"]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def built(kind, checkout):
    done = build(kind, checkout)
    assert done.returncode == 0, done.stdout
    (archive,) = checkout.parent.glob("dist/*")
    return archive


def wheel(checkout, registry):
    archive = built("wheel", checkout)
    with zipfile.ZipFile(archive) as packed:
        names = {name for name in packed.namelist() if ".dist-info/" not in name}
    assert names == {*map(str, SOURCES), *(f"sessionwire/{name}" for name in VENDORED)}
    return [archive]


def sdist(checkout, registry):
    """pip makes a wheel of it, with no registry left to ask."""
    archive = built("sdist", checkout)
    shutil.rmtree(registry)
    with tarfile.open(archive) as tarball:
        names = {name.removeprefix(f"sessionwire-{VERSION}/") for name in tarball.getnames()}
    sources = {str(path.relative_to(ROOT)) for path in SOURCES.values()}
    assert names == {*sources, *VENDORED, *BUILD_FILES, "CHANGELOG.md", "PKG-INFO", ".gitignore"}
    return [archive]


def git_url(checkout, registry):
    return [f"git+{checkout.as_uri()}"]


def editable(checkout, registry):
    return ["--editable", checkout]


def install(source, environment, tools):
    venv.create(environment, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    link([*DEPENDENCIES, Requirement("fastapi")], site_packages)
    tools.mkdir()
    link(BUILD_TOOLS, tools)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin" / "python", "install"]
    subprocess.run(
        [*pip, "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile", *source],
        env=os.environ | {"PYTHONPATH": str(tools)},
        check=True,
    )


def listing(folder):
    files = (path for path in folder.rglob("*") if ".git" not in path.parts)
    return {path: path.is_file() and path.stat().st_mtime_ns for path in files}


async def check_the_readme_app(url, browser):
    tab = await browser.new_page()
    await tab.goto(url)
    question = "Fish &amp; chips, $$x^2$$\n\n```js\nconst a = 1;\n```"
    await say(tab, question)
    await expect(part(tab, "bubble").last).to_contain_text("You said: Fish & chips")
    await expect(tab.locator("math").last).to_be_visible()
    await expect(tab.locator(".hljs-keyword").last).to_have_text("const")

    async with httpx.AsyncClient(base_url=f"{url}/sync", trust_env=False) as http:
        assert (await http.get("/v1/openapi.json")).json()["info"]["version"] == VERSION
        assert "v1/client/dashboard/main.js" in (await http.get("/admin")).text
        for name, module in LIBRARIES.items():
            original, packed = ROOT / "node_modules" / name, f"/v1/client/vendor/{name}"
            (terms,) = original.glob("[Ll][Ii][Cc]*")
            for served, file in ("index.js", original / module), ("LICENSE", terms):
                assert (await http.get(f"{packed}/{served}")).content == file.read_bytes()


@pytest.mark.parametrize("make_source", [wheel, sdist, git_url, editable])
async def test_an_installed_copy_runs_the_readme_app(
    make_source, checkout, registry, tmp_path, monkeypatch, browser
):
    for name in STRAYS:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).touch()
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    programs, before = tmp_path / "environment" / "bin", listing(checkout)
    with monkeypatch.context() as patched:
        patched.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        install(make_source(checkout, registry), programs.parent, tmp_path / "tools")
    assert listing(checkout) == before
    if make_source is not editable:
        shutil.rmtree(checkout)

    printed = subprocess.check_output([programs / "sessionwire", "--version"], text=True)
    assert printed == f"sessionwire {VERSION}\n"
    Path("app.py").write_text(blocks("README.md", "python")[0])
    async with uvicorn(programs / "python", "-m", "uvicorn", "app:app") as (_, url):
        await check_the_readme_app(url, browser)


def test_a_build_refuses_a_library_that_is_altered_or_missing(checkout, registry, tmp_path):
    (tarball,) = registry.glob("marked/-/*.tgz")
    tarball.write_bytes(tarball.read_bytes() + b"\0")
    assert "does not match its hash" in build("wheel", checkout).stdout
    tarball.unlink()
    assert "Could not fetch marked" in build("wheel", checkout).stdout
    assert not list(tmp_path.glob("dist/*"))


def test_the_image_gets_all_that_a_build_needs():
    allowed = re.findall(r"^!(.*)", page("deploy/Dockerfile.dockerignore"), re.MULTILINE)
    folders = {path.relative_to(ROOT).parts[0] for path in INSTALLED_AS}
    assert set(allowed) == {*folders, *BUILD_FILES, "deploy/app"}
    (extras,) = re.findall(r"/source\[(.*?)\]", page("deploy/Dockerfile"))
    assert set(extras.split(",")) == PYPROJECT["project"]["optional-dependencies"].keys()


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
