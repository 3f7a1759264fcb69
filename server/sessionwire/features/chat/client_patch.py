"""Checking a patch that a client wrote, since every replica will apply it without a check."""

from sessionwire.kernel.edits import changed_keys
from sessionwire.kernel.overlay import ABSENT, Overlay
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.patch import Patch, Step
from sessionwire.protocol.values import check_value

_STEP_LENGTHS = {"set": 3, "add": 3, "del": 2}
MAX_MOVES = 50_000_000
"""Deleting from a list moves every later item, in each replica."""


def keys_changed_by(patch: Patch, state: Object, max_depth: int) -> list[str]:
    """The keys of `state` that the patch changes. It is refused unless every step applies."""
    for index, step in enumerate(patch):
        _check_shape(f"patch[{index}]", step, max_depth)
    overlay, moves = Overlay(state), 0
    for index, step in enumerate(patch):
        if not step[1]:
            overlay = Overlay(step[2])
            continue
        target = overlay.target_of(step)
        if obstacle := _obstacle(target, step):
            raise SessionwireError(
                "conflict", f'"patch[{index}]" does not apply at {quote(step[1])}: {obstacle}.'
            )
        assert target
        target.change(step)
        if step[0] == "del" and target.kind is list:
            moves += target.length - step[1][-1]
    if moves > MAX_MOVES:
        raise SessionwireError(
            "too_large",
            f'The "del" steps of this patch would move {moves} list items, and the limit is '
            f"{MAX_MOVES}. Split it into several ops.",
        )
    replaces_all = not all(step[1] for step in patch)
    return [
        key
        for key in (state | overlay.value() if replaces_all else changed_keys(patch))
        if overlay.differs_at(key, state.get(key, ABSENT))
    ]


def _check_shape(name: str, step: Step, max_depth: int) -> None:
    if not (
        step
        and type(step[0]) is str
        and len(step) == _STEP_LENGTHS.get(step[0])
        and type(step[1]) is list
        and all(type(key) is str or (type(key) is int and key >= 0) for key in step[1])
    ):
        raise SessionwireError(
            "invalid",
            f'"{name}" must be ["set", path, value], ["add", path, value] or ["del", path],'
            " where a path is a list of keys and of indexes from 0.",
        )
    kind, path = step[0], step[1]
    if not path and (kind != "set" or type(step[2]) is not dict):
        raise SessionwireError(
            "invalid", f'"{name}" has an empty path, so it must "set" the state to an object.'
        )
    if kind != "del":
        # The path counts too, or patches could dig the state a little deeper each time.
        check_value(name, step[2], max_depth - len(path) - (kind == "add"), max_depth)


def _obstacle(target: Overlay | None, step: Step) -> str | None:
    kind, key = step[0], step[1][-1]
    holds = target and target.kind
    if kind == "add":
        fits = holds is list or (holds is str and type(step[2]) is str)
        return None if fits else '"add" puts a value in a list, or text after text'
    if target and holds is dict and type(key) is str:
        return None if kind == "set" or target.has(key) else "there is no such key"
    if target and holds is list and type(key) is int:
        return None if target.has(key) else "the list has no such item"
    return f"its parent must be {'an object' if type(key) is str else 'a list'} that exists"
