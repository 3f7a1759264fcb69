import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def section(name, heading):
    """What is under this heading, up to the next one that isn't deeper."""
    start = re.search(rf"^(##+) {re.escape(heading)}\n", text := page(name), re.MULTILINE)
    assert start, f"{name} has no heading {heading}"
    return re.split(rf"^#{{2,{len(start[1])}}} ", text[start.end() :], flags=re.MULTILINE)[0]


def blocks(name, language, heading=None):
    """The code blocks in this language, of a page or of one of its sections."""
    text = section(name, heading) if heading else page(name)
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert found, f"{name} has no {language} block"
    return found
