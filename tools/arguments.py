"""Types for the arguments of the tools' command lines."""

from argparse import ArgumentTypeError
from collections.abc import Callable, Collection


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ArgumentTypeError("must be 1 or more")
    return number


def one_of(names: Collection[str]) -> Callable[[str], str]:
    """For `nargs="*"`, where Python 3.11's `choices` refuses the empty list."""

    def check(name: str) -> str:
        if name not in names:
            raise ArgumentTypeError(f"{name!r} is not one of {', '.join(names)}")
        return name

    return check
