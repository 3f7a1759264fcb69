import sys

from . import pages
from .markdown import Undocumented

try:
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")
except Undocumented as missing:
    sys.exit(str(missing))
