"""Sensitive values: detecting that one is stored, and removing them all."""

from collections.abc import Iterable

from sessionwire.protocol.patch import Path, Step, lookup

from . import jobs
from .transaction import Transaction


def detect(tx: Transaction) -> bool:
    """Note whether the patch stores a value at a sensitive path, since the log then holds it."""
    for sensitive in tx.settings.sensitive_paths:
        root = sensitive[0]
        for step in tx.patch:
            if step[1][0] != root:
                continue
            if (len(step[1]) == 1 or step[1][1] == sensitive[1]) and _stores_at(sensitive, step):
                tx.set_internal(("sensitive",), True)
                return True
    return False


def scrub(tx: Transaction, paths: Iterable[tuple[str, ...]]) -> None:
    """Take the values out of the state, and have the commit drop every copy that is stored."""
    for feature in tx.features.all:
        feature.scrub(tx)
    scrub_paths(tx, paths)


def scrub_paths(tx: Transaction, paths: Iterable[tuple[str, ...]]) -> None:
    # The state is searched too, since a path may have become sensitive after it was written.
    held = {path for path in paths if lookup(tx.state, path) is not None}
    for path in sorted(held, reverse=True):  # A value goes before the one that contains it.
        tx.delete(path)
    if tx.internal["scrubAt"]:
        tx.set_internal(("scrubAt",), 0)
    if held or tx.internal["sensitive"]:
        jobs.rewrite_events(tx, scrubbed=True)
        tx.scrubs = True
        tx.set_internal(("sensitive",), False)


def _stores_at(sensitive: Path, step: Step) -> bool:
    """Whether the step writes at the path, inside it, or above it with a value that reaches it."""
    if any(key != wanted for key, wanted in zip(step[1], sensitive, strict=False)):
        return False
    return step[0] != "del" and lookup(step[2], sensitive[len(step[1]) :]) is not None
