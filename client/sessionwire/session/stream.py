"""An assistant's message that is written bit by bit, for the length of an `async with` block."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, Self, cast

from sessionwire.protocol import Ack, Message, Part, SessionwireError, ops
from sessionwire.protocol.errors import quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.staff import is_asked, staff_parts_of, with_staff_parts
from sessionwire.protocol.state import Audience, MessageStatus
from sessionwire.protocol.values import without_nones

from . import results
from .backend import Backend, Pending, new_id, write
from .message_writer import MessageWriter, PartWrite
from .replica import Replica
from .signals import Signal
from .text_buffer import REASONING, TextBuffer
from .threads import require_current

StreamStatus = MessageStatus | Literal["removed"]
Ending = Literal["done", "failed", "waiting"]

CANCEL_TIMEOUT = 1.0
"""Seconds that a cancelled task waits for its message to end, in case the server is away."""


class Stream:
    """From `Session.stream`. Ending either the block or the message ends the other.

    If the block raises, the message is `failed`. If someone else ends or removes the message, as
    Stop does, the block is cancelled at its current `await` and ends quietly. If the server refuses
    text or the metadata, the block is cancelled and raises that `SessionwireError`. A refused part
    raises from its own call, so you can catch that and send a smaller one.

    If Stop came before the stream began, the block is cancelled at its first `await`. With a
    `message_id` of your own, entering raises `conflict` instead, as it does when that id is taken.
    """

    id: str
    """The message's id, from when the block is entered."""

    def __init__(
        self,
        replica: Replica,
        backend: Backend,
        message_id: str | None,
        reply_to: str | None,
        metadata: Object | None,
        resume: str | None,
        *,
        inherited_parts: Sequence[Object] = (),
        describe_failure: Callable[[BaseException], str] | None = None,
    ) -> None:
        """The last two arguments are for reply handlers.

        A new message starts with `inherited_parts`: what a person was asked in a message that a
        crash has ended. `describe_failure` gives the `error` in a failed message's metadata.
        """
        if resume is not None and message_id is not None:
            raise ValueError("Give message_id for a new message or resume for an old one, not both")
        self.metadata: Object = dict(metadata or {})
        """Merged into the message's metadata when it ends."""
        self._replica, self._backend = replica, backend
        self._message_id, self._reply_to, self._resume = message_id, reply_to, resume
        self._status: StreamStatus = "streaming"
        self._phase: Literal["new", "open", "ending", "over"] = "new"
        self._changed = Signal()
        self._halted = False
        """Whether someone else ended the message, or `_refusal` keeps it from going on."""
        self._refusal: SessionwireError | None = None
        self._cancelled_body = False
        self._awaiting_ids: set[str] = set()
        self._inherited = list(inherited_parts)
        self._describe_failure = describe_failure
        self._shown_ids: set[str] = set()
        """The parts that users see, in whole or in part."""
        self._staff_ids: set[str] = set()
        self._text = TextBuffer(backend, self._shown_ids, self._staff_ids)
        self._result_lock = asyncio.Lock()

    def __repr__(self) -> str:
        return f"<Stream in {self._replica.session}, {self._status}>"

    @property
    def status(self) -> StreamStatus:
        """The message's status, or `removed`. After the block it says how the stream ended."""
        return self._status

    @property
    def message(self) -> Message | None:
        """The message so far, with its staff parts, if the state has it. Don't write to it."""
        message = self._message()
        return message and with_staff_parts(message, staff_parts_of(self._replica.state, self.id))

    # Writing

    async def append(self, text: str) -> None:
        """Add to the answer. This waits for room to queue the text, not for its commit.

        The text goes into the content, or once the message has parts, into a text part at its end.
        The first token goes out at once, and later ones are joined. About 40,000 characters can be
        queued. An emoji that is split over two tokens is put together.
        """
        if not self._text.try_add("text", text):
            await self._write_now("text", text)

    async def reason(self, text: str, *, audience: Audience = "user") -> None:
        """Like `append`, for the model's reasoning. Users never get what is for `"staff"`."""
        if not (kind := REASONING.get(audience)):
            raise ValueError(f'audience must be "user" or "staff", not {audience!r}')
        if not self._text.try_add(kind, text):
            await self._write_now(kind, text)

    async def tool(
        self,
        name: str,
        input: Any = None,
        *,
        id: str | None = None,
        approval: bool | Audience = False,
        client: bool = False,
        audience: Audience | None = None,
    ) -> str:
        """Show a tool call, and give back its part's id.

        With `approval` it asks a person, and with `approval="staff"` only staff may respond.
        Of a call for `"staff"`, users see nothing, or if it asks, its name and how it stands.
        With `client` the browser runs it, and responds with its output.
        """
        state = "awaiting" if approval or client else "running"
        call = {"id": id, "type": "tool", "name": name, "input": input, "state": state}
        call["runsOn"] = "client" if client else None
        call["approval"] = approval if isinstance(approval, str) else None
        if id in self._shown_ids or id in self._staff_ids:
            # An adapter may have written it, and needs these keys to give it back to the model.
            old: Mapping[str, Any] = self._part(id)
            call |= {key: old.get(key) for key in ("callId", "round", "provider")}
        return await self.part(without_nones(call), audience=audience)

    async def tool_result(
        self, id: str, output: Any = None, *, error: str | BaseException | None = None
    ) -> None:
        """Finish a tool call: as `done`, or with an `error` or an exception as `failed`.

        `output` can be any value. Dataclasses and Pydantic models become objects, other collections
        lists, dates ISO text, and bytes their UTF-8 text or else base64. Anything else that JSON
        lacks becomes its `str()`.

        A result has to fit in `max_op_bytes`, and large ones share seven eighths of
        `max_message_bytes`. Of one that doesn't fit, the start is kept, with a line that says so.
        """
        self._check_open()
        if isinstance(output, BaseException) and error is None:
            output, error = None, output
        depth = self._backend.limits.depth - 1
        given = without_nones({"error": error, "output": output})
        values = {key: results.to_json(value, depth) for key, value in given.items()}
        outcome = "done" if error is None else "failed"
        part = {**self._part(id), "state": outcome, "output": None, "error": None}
        if results.size_of(values) <= results.SMALL_BYTES:
            await self.part(without_nones(part | values))
            return
        async with self._result_lock:  # Concurrent results must not both claim the free space.
            is_for_staff, state = id in self._staff_ids, self._replica.state
            stored = staff_parts_of(state, self.id) if is_for_staff else self._message()
            room = results.room_for(part, stored, self._backend.limits)
            await self.part(without_nones(part | results.fitted(values, room)))

    async def part(self, part: Object, *, audience: Audience | None = None) -> str:
        """Add any part, or replace the one with its id. Gives back the id, made up if need be.

        A part for `"staff"` stays one when it is replaced. A message's staff parts have
        `max_message_bytes` to themselves, but if the whole passes 1 MiB, `history` leaves out the
        oldest of them. A `text`, `reasoning` or `file` part for staff can't ask a person.
        """
        self._check_open()
        for_audience = {} if audience is None else {"audience": audience}
        pending = PartWrite({"id": new_id(), **part, **for_audience}, awaited=True)
        part_id: str = pending.part["id"]
        key = part_id if isinstance(part_id, str) else ""  # The server refuses any other.
        is_for_staff = pending.part.get("audience") == "staff" or key in self._staff_ids
        is_shown = not is_for_staff or is_asked(part)
        self._text.before_part(key, is_shown=is_shown)
        self._writer.add_part(pending)
        await self._until(lambda: pending.answered)
        if pending.refusal:
            raise pending.refusal
        if is_shown:
            self._shown_ids.add(part_id)
        if is_for_staff:
            self._staff_ids.add(part_id)
        if part.get("state") == "awaiting":
            self._awaiting_ids.add(part_id)
        else:
            self._awaiting_ids.discard(part_id)
        return part_id

    async def response(self, part_id: str) -> Any:
        """A person's answer to an `awaiting` part, or a client tool's output.

        Until it comes, the message is `waiting`.
        """
        self._check_open()

        def answered() -> bool:
            return self._part(part_id).get("state") != "awaiting"

        if not answered():
            self._text.stop_buffering()
            self._writer.hold()
            try:
                await self._until(answered)
            finally:
                self._writer.release()
            self._writer.resume()
            await self._until(lambda: not self._writer.is_resuming())
        self._awaiting_ids.discard(part_id)
        part = self._part(part_id)
        return part.get("output" if part.get("runsOn") == "client" else "response")

    async def _write_now(self, kind: str, text: str) -> None:
        self._check_open()
        if not isinstance(text, str):
            raise TypeError(f"A stream takes text, not {text.__class__.__name__}")
        self._text.send_now(kind, text)
        if not self._writer.has_room():
            await self._until(self._writer.has_room)

    def _check_open(self) -> None:
        require_current(self._backend.loop, "A stream")
        if self._halted and self._phase != "over":
            raise asyncio.CancelledError
        if self._phase != "open":
            raise RuntimeError("A stream takes writes only inside its block.")

    async def _until(self, condition: Callable[[], bool]) -> None:
        while True:
            self._check_open()
            if condition():
                return
            await self._changed.wait()

    # Following the message

    def _message(self) -> Message | None:
        messages = reversed(self._replica.state["messages"])
        return next((message for message in messages if message["id"] == self.id), None)

    def _parts(self) -> list[Part]:
        message = self._message()
        return message.get("parts", []) if message else []

    def _part(self, part_id: str) -> Part:
        """The users' version of the part, merged with the staff's."""
        is_shown, is_for_staff = part_id in self._shown_ids, part_id in self._staff_ids
        shown = self._parts() if is_shown or not is_for_staff else ()
        own = staff_parts_of(self._replica.state, self.id) if is_for_staff or not is_shown else ()
        if part := {**_newest(shown, part_id), **_newest(own, part_id)}:
            return cast(Part, part)
        raise SessionwireError("not_found", f"This stream has no part {quote(part_id)}.")

    def _replica_status(self) -> StreamStatus:
        message = self._message()
        return message["status"] if message else "removed"

    def _observe(self) -> None:
        if self._halted:
            return
        self._status = self._replica_status()
        feed = self._replica.events
        if self._status != "streaming" and not (self._status == "waiting" and self._writer.paused):
            self._halt(None)
        elif feed.ended:
            self._halt(feed.error or SessionwireError("unavailable", "The session was closed."))
        self._changed.notify()

    def _halt(self, refusal: SessionwireError | None) -> None:
        self._halted, self._refusal = True, self._refusal or refusal
        self._writer.close()
        self._text.stop_buffering()
        if self._phase == "open":
            self._cancelled_body = self._task.cancel()

    # The block

    async def __aenter__(self) -> Self:
        require_current(self._backend.loop, "A stream")
        if self._phase != "new":
            raise RuntimeError("A stream is entered once. Call session.stream() for another.")
        self._phase = "ending"
        task = asyncio.current_task()
        assert task
        self._task, self._cancels_before = task, task.cancelling()
        self.id = self._resume or self._message_id or new_id()
        began = await self._begin()
        self._writer = MessageWriter(
            self._backend, self.id, on_progress=self._changed.notify, on_refusal=self._halt
        )
        self._text.open(self._writer, self._parts())
        self._phase = "open"
        self._replica.observers.append(self._observe)
        if began:
            self._observe()
        else:
            self._status = "cancelled"
            self._halt(None)
        return self

    async def _begin(self) -> bool:
        """Open the message, unless a Stop came first."""
        # A part that was answered after the handler was called still counts as open: its answer
        # has a job of its own, which needs the message to be left waiting.
        parts = [*self._inherited, *(self._parts() if self._resume else [])]
        self._awaiting_ids = {part["id"] for part in parts if part.get("state") == "awaiting"}
        try:
            if self._resume is None:
                await self._add()
            else:
                await self._send(ops.MessageResume(self.id))
        except asyncio.CancelledError:
            await self._cancel()
            raise
        except SessionwireError as refusal:
            # With a generated id, the only conflict in an open session is an earlier Stop.
            was_stopped = refusal.code == "conflict" and not self._replica.events.ended
            if was_stopped and self._resume is self._message_id is None:
                return False
            raise
        self._staff_ids.update(part["id"] for part in staff_parts_of(self._replica.state, self.id))
        resumed = self._message() if self._resume else None
        if resumed and "tokenCount" in resumed.get("metadata", {}):
            self.metadata.setdefault("tokenCount", resumed["metadata"]["tokenCount"])
        self._shown_ids.update(part["id"] for part in self._parts())
        return True

    def _add(self) -> Pending[Ack]:
        op = ops.MessageAdd(
            "assistant",
            message_id=self.id,
            parts=self._inherited or None,
            reply_to=self._reply_to,
            metadata=self.metadata or None,
            streaming=True,
        )
        return self._send(op)

    def _send(self, op: ops.Op) -> Pending[Ack]:
        return write(self._backend, op, None)

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._phase = "ending"
        self._text.stop_buffering()
        try:
            if self._cancelled_body:
                error = await self._undo_cancellation(error)
            # The body also gets CancelledError from awaiting a task that was cancelled.
            if isinstance(error, asyncio.CancelledError) and (
                self._halted or self._task.cancelling() > self._cancels_before
            ):
                raise error
            await self._finish(error)
        except asyncio.CancelledError:
            self._writer.flush_and_close()
            if not self._halted or self._refusal:
                await self._cancel()
            raise
        finally:
            self._phase = "over"
            self._writer.close()
            self._replica.observers.remove(self._observe)
            self._changed.notify()
        if error is None and self._refusal:
            raise self._refusal from None
        return error is None

    async def _undo_cancellation(self, error: BaseException | None) -> BaseException | None:
        """Withdraw the cancellation that `_halt` caused, and return the exception that remains."""
        # Absorb the cancellation if it is still pending, or it would hit the code after the block.
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(0)
        if self._task.uncancel() > self._cancels_before:
            return error or asyncio.CancelledError()
        return None if isinstance(error, asyncio.CancelledError) else error

    async def _finish(self, error: BaseException | None) -> None:
        while not (self._halted or self._writer.is_idle()):
            await self._changed.wait()
        self._writer.close()
        if self._halted and not self._refusal:
            return
        ending: Ending = "waiting" if self._awaiting_ids else "done"
        if failure := error or self._refusal:
            self._note_failure(failure)
        ended = await self._end("failed" if failure else ending, self.metadata)
        if not (refusal := self._refusal):
            return
        # The metadata may be what was refused.
        if not (ended or await self._end("failed", {})):
            self._status = "removed" if refusal.code in ("not_found", "gone") else "interrupted"
        if refusal.code in ("conflict", "not_found", "gone") and self._status != "failed":
            self._refusal = None  # Someone else had ended the message, which is no error.

    def _note_failure(self, error: BaseException) -> None:
        if self._describe_failure:
            self.metadata.setdefault("error", self._describe_failure(error))

    async def _end(self, status: Ending, metadata: Object) -> bool:
        try:
            await self._send(ops.MessageEnd(self.id, status, metadata or None))
        except SessionwireError as refusal:
            self._refusal = self._refusal or refusal
            return False
        self._status = self._replica_status()
        return True

    async def _cancel(self) -> None:
        self._status = "cancelled"
        with suppress(SessionwireError, TimeoutError):
            async with asyncio.timeout(CANCEL_TIMEOUT):
                await self._send(ops.MessageCancel(self.id))


def paused_message(stream: Stream) -> str | None:
    """The id of the stream's message, while the stream's block waits for a person's response."""
    return stream.id if stream._phase == "open" and stream._writer.paused else None


def _newest(parts: Sequence[Part], part_id: str) -> Mapping[str, Any]:
    return next((part for part in reversed(parts) if part["id"] == part_id), {})
