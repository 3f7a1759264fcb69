"""Links in the docs, and the docs' pages that the source names, lead somewhere."""

import re
from functools import cache

from harness.docs import ROOT, page
from tools.reference.markdown import DOCS_PATH, anchor

SOURCE = "browser", "client", "client_demo", "deploy", "examples", "protocol", "server", "tools"


@cache
def text_of(path):
    return re.sub(r"^```.*?^```", "", page(path), flags=re.DOTALL | re.MULTILINE)


def resolves(path, fragment):
    if not (fragment and path.exists()):
        return path.exists()
    return fragment[1:] in map(anchor, re.findall(r"^#+ (.*)", text_of(path), re.MULTILINE))


def test_links_between_pages():
    broken = [
        f"{path.name}: {target}{fragment}"
        for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]
        for target, fragment in re.findall(r"\]\((?!https?:)([^)#]*)(#[^)]*)?\)", text_of(path))
        if not resolves(path.parent / target if target else path, fragment)
    ]
    assert not broken, "\n".join(broken)


def test_pages_that_the_source_names():
    files = [path for folder in SOURCE for path in (ROOT / folder).rglob("*") if path.is_file()]
    broken = [
        f"{path.relative_to(ROOT)}: {target}{fragment}"
        for path in [ROOT / "Makefile", *files]
        if not {"__pycache__", "node_modules"} & set(path.relative_to(ROOT).parts)
        for target, fragment in DOCS_PATH.findall(path.read_text("utf-8", errors="ignore"))
        if not resolves(ROOT / "docs" / target, fragment)
    ]
    assert not broken, "\n".join(broken)
