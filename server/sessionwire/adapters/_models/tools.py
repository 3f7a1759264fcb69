"""An app's functions, as tools that a model can call."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from sessionwire.logs import Misuse
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import Audience

from .._threads import call_function

NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
MAX_NAME_LENGTH = 64


@dataclass(frozen=True)
class ToolCall:
    """A call for the app to run. Finish it with `reply.tool_result(call.id, ...)`."""

    id: str
    name: str
    input: dict[str, Any]


class Tool:
    """A function for `run`, which the model knows by its name, docstring and annotations.

    With `approval` a person is asked before each call, and with `"staff"` only staff may answer.
    With `client` the page runs the call, and the function only describes it.
    `parameters` is a JSON Schema to use in place of the annotations. It isn't checked.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        approval: bool | Audience = False,
        client: bool = False,
        name: str | None = None,
        description: str | None = None,
        parameters: Object | None = None,
    ) -> None:
        if approval not in (False, True, "user", "staff"):
            raise Misuse(f'approval must be True, False, "user" or "staff", not {approval!r}')
        if approval and client:
            raise Misuse("A tool that the page runs takes no approval. The page can ask.")
        described = getattr(function, "func", function)  # A `partial` has no name of its own.
        self.name: str = name or str(getattr(described, "__name__", ""))
        if not 0 < len(self.name) <= MAX_NAME_LENGTH or NOT_IN_A_NAME.search(self.name):
            raise Misuse(
                f"A tool's name has 1 to {MAX_NAME_LENGTH} letters, digits, _ or -,"
                f" unlike {self.name!r}. Give it one with Tool(function, name=...)."
            )
        self.approval, self.client = approval, client
        self.description = description or inspect.getdoc(described) or ""
        self._function = function
        # What a `partial` has bound, such as the customer, is not for the model to choose.
        self._bound = set(getattr(function, "keywords", ()))
        named = [
            each
            for each in inspect.signature(function, eval_str=True).parameters.values()
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            and each.name not in self._bound
        ]
        self._wants_call = [each.name for each in named if each.annotation is ToolCall]
        asked = [each for each in named if each.annotation is not ToolCall]
        self._model: Any = None
        if parameters is None:
            self._model = _model_of(self.name, asked)
            parameters = self._model.model_json_schema()
        self.parameters = parameters

    def arguments_for(self, call: ToolCall) -> Object:
        """Raises a `ValueError` whose text is for the model."""
        given = {key: value for key, value in call.input.items() if key not in self._bound}
        if self._model:
            from pydantic import ValidationError

            try:
                checked = self._model.model_validate(call.input)
            except ValidationError as error:
                faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
                raise ValueError(f"The arguments are wrong. {'; '.join(faults)}") from None
            given = {self._model.model_fields[key].alias: value for key, value in checked}
        return given | dict.fromkeys(self._wants_call, call)

    async def run(self, call: ToolCall) -> Any:
        return await call_function(partial(self._function, **self.arguments_for(call)))


def _model_of(name: str, parameters: list[inspect.Parameter]) -> Any:
    # The providers' clients bring Pydantic, and `pipe` alone does without.
    from pydantic import ConfigDict, Field, create_model

    # Under aliases, since a model's fields can't have names such as `schema`.
    members: dict[str, Any] = {}
    for number, each in enumerate(parameters):
        kind = Any if each.annotation is each.empty else each.annotation
        default = ... if each.default is each.empty else each.default
        members[f"field{number}"] = (Annotated[kind, Field(alias=each.name)], default)
    return create_model(name, __config__=ConfigDict(extra="forbid"), **members)
