"""The features that every server has."""

from collections.abc import Callable
from typing import Any

from sessionwire.features import chat, forms, timers, workflows
from sessionwire.kernel.feature import Feature, Features
from sessionwire.kernel.transaction import Environment
from sessionwire.settings import Settings

BUILT_IN: list[Callable[[], Feature[Any]]] = [
    chat.feature,
    forms.feature,
    workflows.feature,
    timers.feature,
]


def built_in_features() -> Features:
    return Features(make() for make in BUILT_IN)


def default_environment() -> Environment:
    """Enough to read any stored session, since replay needs none of an app's features."""
    return Environment(Settings(), built_in_features())
