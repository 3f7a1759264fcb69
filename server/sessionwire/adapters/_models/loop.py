"""A whole answer: asking the model, running its tools, and going on after an approval."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

from sessionwire.logs import Misuse, logger
from sessionwire.protocol import Message, Part
from sessionwire.protocol.errors import quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.staff import is_asked
from sessionwire.protocol.state import Audience
from sessionwire.protocol.values import without_nones
from sessionwire.server.handler_session import failure_text
from sessionwire.session.results import as_text
from sessionwire.session.session import Session
from sessionwire.session.stream import Stream

from .. import _parts
from .._upstream import check_audience, closing, parts_of, stream_for
from .completion import Completion, failed
from .history import Files
from .piping import write
from .tools import Tool, ToolCall

_FILE_REFUSALS = (400, 404, 413, 415, 422)
"""The statuses with which providers refuse a file."""


@dataclass(frozen=True)
class Api:
    """What differs between the APIs. Each adapter exports the `run` of its instance."""

    create: Callable[[Any], Callable[..., Awaitable[AsyncIterable[Any]]]]
    """Picks the client's method that sends a request."""
    prompt: Callable[[list[Message], Any, str, Files], Object]
    """A request's keys for a history, a system prompt, a provider and the files to give."""
    describe: Callable[[Tool], Object]
    tool_choice_none: object
    """The `tool_choice` that asks for an answer in words."""

    async def run(
        self,
        client: Any,
        session: Session,
        message: Message,
        *,
        model: str,
        system: Any = None,
        tools: Iterable[Tool | Callable[..., Any] | Object] = (),
        audience: Audience = "user",
        max_rounds: int = 10,
        history: Iterable[Message] | None = None,
        **options: Any,
    ) -> None:
        """Do all that a reply handler must, with the provider's async `client`.

        - `tools` are functions, `Tool`s, and as dicts the tools that the provider runs itself.
          Calls run one after another, and a plain function in a thread.
        - `audience` is that of the reasoning and the calls.
        - After `max_rounds` rounds of calls the model has to answer without, and the message gets
          `metadata.roundLimitReached`.
        - `history` stands in for `await session.history()`.
        - `options` go into each request. `None` leaves a key out, such as `stream_options`.

        A call runs only if its arguments are a JSON object and its response was complete. An
        approval with `editedArgs` fails the call, and the model is told what was wanted. Stop or a
        retry cancels an approval, while a new question leaves it open.

        If a request with files is refused, it is sent again with only inline PNG, JPEG and WebP
        images, and then with none. What a provider wants back goes only to the same `base_url`, so
        a chat can change providers.
        """
        check_audience(audience)
        if max_rounds < 1:
            raise Misuse(f"max_rounds must be at least 1, not {max_rounds}")
        offered = [each if isinstance(each, Tool | dict) else Tool(each) for each in tools]
        functions = {tool.name: tool for tool in offered if isinstance(tool, Tool)}
        if len(functions) < sum(isinstance(tool, Tool) for tool in offered):
            raise Misuse("Two tools have the same name.")
        options["model"] = model
        if offered:
            options["tools"] = [self.describe(t) if isinstance(t, Tool) else t for t in offered]
        if not (stream := stream_for(session, message)):
            return
        earlier = deepcopy(list(await session.history() if history is None else history))
        async with stream as reply:
            parts = parts_of(reply)
            await _run_approved(reply, parts, functions)
            if any(part.get("state") == "awaiting" for part in parts):
                return
            provider = str(client.base_url)
            requester = _Requester(self, client, system, provider)
            rounds = len({part.get("round") for part in parts if part["type"] == "tool"})
            while True:
                is_last = rounds >= max_rounds
                if is_last:
                    reply.metadata["roundLimitReached"] = True
                    options |= {"tool_choice": self.tool_choice_none} if offered else {}
                assert reply.message
                chunks = await requester.send([*earlier, reply.message], options)
                completion = Completion(reply, audience, provider, has_tools=bool(offered))
                initial_state = partial(_initial_state, functions, is_last)
                async with closing(chunks):
                    calls = await write(chunks, completion, initial_state)
                for call in calls:
                    await _run_call(reply, functions, call)
                has_calls = completion.calls and completion.calls_are_complete
                if is_last or not (has_calls or completion.finish_reason == "pause_turn"):
                    return
                ids = {call.part_id for call in completion.calls}
                if any(part["id"] in ids and is_asked(part) for part in parts_of(reply)):
                    return  # The person's response calls the handler again.
                rounds += 1


class _Requester:
    """Sends requests, with fewer files for as long as the provider refuses them."""

    def __init__(self, api: Api, client: Any, system: Any, provider: str) -> None:
        self._api, self._create, self._system = api, api.create(client), system
        self._provider = provider
        self._files: list[Files] = ["all", "images", "none"]

    async def send(self, history: list[Message], options: Object) -> AsyncIterable[Any]:
        prompt_with = partial(self._api.prompt, history, self._system, self._provider)
        prompt = prompt_with(self._files[0])
        while True:
            request = {**prompt, **options, "stream": True}
            try:
                return await self._create(**without_nones(request))
            except Exception as error:
                if getattr(error, "status_code", None) not in _FILE_REFUSALS:
                    raise
                self._files = [each for each in self._files[1:] if prompt_with(each) != prompt]
                if not self._files:
                    raise
                logger.warning("The model refused a request. Asking again with fewer files.")
                prompt = prompt_with(self._files[0])


def _initial_state(tools: dict[str, Tool], is_last: bool, call: ToolCall) -> Object:
    """The keys that a complete call's part starts with. With none it is `running`."""
    if is_last:
        return failed("The answer has reached its limit of tool rounds.")
    if not (tool := tools.get(call.name)):
        return failed(f"There is no tool {quote(call.name)}.")
    try:
        tool.arguments_for(call)
    except ValueError as error:
        return failed(str(error))
    if tool.client:
        return {"state": "awaiting", "runsOn": "client", "audience": "user"}
    if isinstance(tool.approval, str):
        return {"state": "awaiting", "approval": tool.approval}
    return {"state": "awaiting"} if tool.approval else {}


async def _run_approved(reply: Stream, parts: list[Part], tools: dict[str, Tool]) -> None:
    for part in parts:
        if part["type"] != "tool" or part["state"] == "awaiting" or not is_asked(part):
            continue
        response = await reply.response(part["id"])  # Lets the stream end as `done`.
        if part["state"] != "responded" or _parts.approval_of(part)[0] is not True:
            continue
        if isinstance(response, dict) and response.get("editedArgs") is not None:
            wanted = as_text(response["editedArgs"])
            await reply.tool_result(part["id"], error=f"Not run. They want it with {wanted}.")
        else:
            await _run_call(reply, tools, ToolCall(part["id"], part["name"], part.get("input", {})))


async def _run_call(reply: Stream, tools: dict[str, Tool], call: ToolCall) -> None:
    try:
        output = await tools[call.name].run(deepcopy(call))
    except Exception as error:
        # Users may see the part, and an exception's text can hold anything.
        if not (text := failure_text(error, otherwise="")):
            logger.exception("The tool %s failed.", quote(call.name))
        await reply.tool_result(call.id, error=text or "The tool failed.")
    else:
        await reply.tool_result(call.id, output)
