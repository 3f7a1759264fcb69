"""From the schema that someone brings to the one that the form shows."""

from typing import Any

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.state import Form
from sessionwire.protocol.values import same

from .dialects import upgraded
from .schema import compiled, digest_of
from .secrets import with_passwords_marked


def adopted(chosen: dict[str, Any], earlier: Form | None) -> dict[str, Any]:
    """A schema that the form already has is never refused: at worst it stays as it is."""
    marked = with_passwords_marked(chosen)
    if not (earlier and same(marked, earlier["schema"])):
        return upgraded(marked)
    try:
        source = upgraded(marked)
        if source is not marked and compiled(digest_of(source), source).refusal:
            return earlier["schema"]
    except SessionwireError:
        return earlier["schema"]
    return source
