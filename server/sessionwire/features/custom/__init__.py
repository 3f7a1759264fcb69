"""An app's own features: a state type, and ops that are plain functions."""

from .feature import AppFeature

__all__ = ["AppFeature"]
