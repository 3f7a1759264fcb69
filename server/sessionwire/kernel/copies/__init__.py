"""Whole sessions as documents: export, import, and fork, which is one after the other."""

from .building import Copy, build
from .document import export, forked

__all__ = ["Copy", "build", "export", "forked"]
