"""The ops: every write that a client can ask for, with its arguments.

The role of an op is the lowest that may send it, in the order `viewer`, `user`, `operator`,
`service` and `admin`. An id is a string of 1 to 128 characters, and one that names nothing is
`not_found`. In an event's data, `keys` lists the top-level keys that changed. For merging and the
other common rules, see docs/sessions.md#what-holds-for-every-op.
"""

from typing import Annotated, Any, ClassVar, Literal, Protocol

from msgspec import UNSET, Meta, Struct, UnsetType, field

from .state import Audience, MessageType

Role = Literal["viewer", "user", "operator", "service", "admin"]
Id = Annotated[str, Meta(min_length=1, max_length=128)]
RowId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}$(?!\n)")]
Object = dict[str, Any]
Version = Annotated[int, Meta(ge=1)]
MAX_REMARK = 2000
Remark = Annotated[str, Meta(max_length=MAX_REMARK)]
Seen = Annotated[int, Meta(ge=0, description="The `seq` that the sender had on show.")]
Milliseconds = Annotated[int, Meta(ge=0, le=10**15, description="Milliseconds.")]
TIMER_NAME = "^timer-[A-Za-z0-9._:-]{1,100}$"
TimerName = Annotated[str, Meta(extra_json_schema={"pattern": TIMER_NAME})]


class ArgumentTypes(Protocol):
    def decode(self, args: Object) -> Object: ...

    def json_schema(self, ref_template: str) -> tuple[Object, Object]:
        """The schema of `args`, and the named schemas that it refers to."""


class Op(Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    name: ClassVar[str]
    role: ClassVar[Role] = "service"
    """The lowest role that may send the op."""
    is_passive: ClassVar[bool] = False
    """It changes nothing that others see, so a hook on "*" skips it."""
    arguments: ClassVar[ArgumentTypes | None] = None
    """Only for an `AppOp`. A built-in op's arguments are its fields."""


class MessageAdd(Op):
    """Add a message, finished or as the start of a stream, or a note for staff.

    A user may add only finished `user` messages, with text and file parts.

    Event: `message-added {messageId}`.
    """

    name = "message.add"
    role = "user"
    type: MessageType
    content: str | Object | None = None
    """Text. For a `component` message it is `{type, summary?, componentId?}` with any keys of
    yours, and a `componentId` registers that component with an empty state."""
    message_id: Id | None = None
    """Without it the server makes one, which starts with `~`. Yours may not, and it is a
    `conflict` if any other message has it, even an archived one or one in another version."""
    parts: list[Object] | None = None
    """What follows the content. See docs/sessions.md#parts."""
    reply_to: Id | None = None
    """The message that this one answers. An answer to a stopped question is a `conflict`."""
    metadata: Object | None = None
    """Your own keys. The server may add `responseTime`, `componentType`, `operator` and `error`."""
    streaming: bool = False
    """Leave the message open for `message.append`."""
    audience: Audience = "user"
    """With `staff` the message is a note. See docs/staff.md."""


class MessageAppend(Op):
    """Append text to a streaming message, or to one of its parts.

    Give up on `conflict`, which means that the message was stopped, paused or timed out, and on
    `not_found`, which means that it was removed or left with its version.

    Event: `message-appended {messageId}`.
    """

    name = "message.append"
    message_id: Id
    text: str
    """Empty text makes no event but restarts `stream_timeout`, so send it during a slow tool
    call."""
    part_id: Id | None = None
    """Extend this part's `text` instead of the content."""


class MessagePart(Op):
    """Add a part to an open message, or replace the part that has its id.

    It is a `conflict` if the message has ended.

    Event: `message-updated {messageId}`.
    """

    name = "message.part"
    message_id: Id
    part: Object
    """See docs/sessions.md#parts."""


class MessageEnd(Op):
    """End a stream, or pause it until a person answers.

    A message that has ended stays as it is. With `done` and `failed`, `metadata.responseTime`
    becomes the milliseconds since the message was added, unless you give one.

    Event: `message-ended {messageIds, status}`.
    """

    name = "message.end"
    message_id: Id
    status: Literal["done", "failed", "waiting"] = "done"
    metadata: Object | None = None
    """Merged into the message's metadata."""


class MessageCancel(Op):
    """Cancel one open message. With no id this is Stop, and cancels them all.

    What was written stays. Stop also blocks the answers that have not begun: adding an `assistant`
    message whose `replyTo` is older than the Stop is a `conflict`. Without `seen`, Stop always
    makes an event.

    Event: `message-ended {messageIds, status}`.
    """

    name = "message.cancel"
    role = "user"
    message_id: Id | None = None
    seen: Seen | None = None
    """The `seq` that the sender had on show. Stop then reaches only the answers to questions
    that were asked or last retried by then, and the messages with no `replyTo` that had begun."""


class MessageRespond(Op):
    """Answer a part that awaits a person, such as a tool call to approve or to run.

    The part gets the value as its `response`, the sender as `respondedBy`, and the state
    `responded`. If it has `"runsOn": "client"`, the value becomes its `output` and its state
    `done`. A second answer is a `conflict`, and so is an answer to a message that has ended.

    Event: `message-responded {messageId, partId}`.
    """

    name = "message.respond"
    role = "user"
    message_id: Id
    part_id: Id
    value: Any
    """Approve with `true` and deny with `false`, since a handler may take any object for a yes."""
    seen: Seen | None = None
    """The `seq` that the sender had on show. It is a `conflict` if the part was added or
    replaced since."""
    reason: Remark | None = None
    """Why the person answered so. The part keeps it."""
    error: Remark | None = None
    """Marks a tool that ran in the page as `failed`."""


class MessageResume(Op):
    """Let a waiting message stream again.

    It is a `conflict` if the message has ended.

    Event: `message-updated {messageId}`.
    """

    name = "message.resume"
    message_id: Id


class MessageRetry(Op):
    """Ask again in a new version of the message, with an edit if one is given.

    The message and what followed it are kept as the earlier version, and the message can be
    answered again even if it was stopped. A user may do this only to a `user` message of their own.
    It is a `conflict` if the message is archived, or for a user if another person has written
    since. See docs/sessions.md#versions.

    The message's `earlierTools` then lists `{version, part}` for each tool part in its other
    versions, nested ones included, whose `response` is `true` or `{"approved": true}`. That list
    takes at most 32 KiB and an eighth of `max_event_bytes`. To fit, values are cut to 2,000
    characters, then to 200, then left out, and last the oldest entries go. The versions keep the
    whole parts.

    Event: `message-retried {messageId}`, even if nothing was edited.
    """

    name = "message.retry"
    role = "user"
    message_id: Id
    content: str | Object | None = None
    """Replaces the content."""
    parts: list[Object] | None = None
    """Replaces the parts."""
    seen: Seen | None = None
    """The `seq` that the sender had on show. It is a `conflict` if a person has written since,
    or if a message was retried, switched or edited. A bot's answer is no conflict."""
    metadata: Object | None = None
    """Merged into the message's metadata."""


class MessageSwitch(Op):
    """Make another version of a message current, with what followed it.

    It is allowed and refused as `message.retry` is. It starts no reply, and the messages that it
    brings back take no new answers until they are retried.

    The state gets the newest messages, as many as fit there and in one event, and the others are
    archived. If that archives the switched message, it can still be switched until someone next
    writes, edits, retries or switches.

    Event: `message-switched {messageId, version}`.
    """

    name = "message.switch"
    role = "user"
    message_id: Id
    version: Version
    seen: Seen | None = None
    """As for `message.retry`."""


class MessageUpdate(Op):
    """Replace a message's content, or merge into its metadata.

    A user may do this only to a `user` message of their own. It changes the current version only.

    Event: `message-updated {messageId}`. No patch can reach an archived message, so the data then
    has the whole new `message`, or past 16 KiB a `patch` whose paths start at the message.
    """

    name = "message.update"
    role = "user"
    message_id: Id
    content: str | Object | None = None
    metadata: Object | None = None


class MessageReact(Op):
    """Set one's reaction to a message; null takes it back.

    The value is stored in the message's `reactions`, under the sender's subject.

    Event: `message-reacted {messageId}`, with the same additions as for `message.update`.
    """

    name = "message.react"
    role = "user"
    message_id: Id
    value: Any


class MessageRemove(Op):
    """Remove a message and its versions from the state and the history.

    A user may do this only to a `user` message of their own. For a message that has left with a
    version it is a `conflict`: switch to that version first, or remove the message that has the
    versions.

    Event: `message-removed {messageId}`.
    """

    name = "message.remove"
    role = "user"
    message_id: Id


class ContextUpdate(Op):
    """Merge into the context, or for the audience `staff`, into `staffContext`.

    The context takes any keys of yours, but `session` is the server's. `business` and `ai` must
    stay objects, and `business.cartItems`, `business.searchHistory` and `ai.topicHistory` must be
    lists or absent.

    Event: `context-updated {keys, audience?}`.
    """

    name = "context.update"
    updates: Object
    audience: Audience = "user"


class PreferencesUpdate(Op):
    """Merge into the preferences.

    Event: `preferences-updated {keys}`.
    """

    name = "preferences.update"
    role = "user"
    updates: Object


class SessionUpdate(Op):
    """Set the title, the labels or the assignee; null removes one.

    They are keys of the state's `metadata`. A user may set only the title.

    Event: `session-updated {keys}`.
    """

    name = "session.update"
    role = "user"
    # These are short since every commit stores them with the summary, and every list shows them.
    title: Annotated[str, Meta(max_length=1000)] | UnsetType | None = UNSET
    labels: Annotated[list[Id], Meta(max_length=100)] | UnsetType | None = UNSET
    assignee: Id | UnsetType | None = UNSET
    """The person who takes over from the bot. A service's answer to an earlier question is then
    a `conflict`, so post that person's answers with no `replyTo`. See docs/staff.md."""


class SessionClear(Op):
    """Go back to the empty state, keeping only the preferences.

    Versions, staff content, the archive, timers and read marks go too. Event numbers carry on.

    Event: `session-cleared {}`.
    """

    name = "session.clear"


class SessionRead(Op):
    """Record that the sender has read up to this `seq`, on all their devices.

    The sender's mark only moves forward, and no further than the session's own `seq`. It is no
    activity, so it wakes no idle session, moves none up a list and doesn't put off retention.

    A session keeps 100 marks. One more replaces the lowest, sparing those of recent authors if it
    can, and that subject has then read nothing. A count covers at least the 128 `user` messages and
    the 128 others that grew last. It leaves out removed messages, those that `message.switch`
    brought back, and those that a release without read marks stored.

    Event: none.
    """

    name = "session.read"
    role = "viewer"
    is_passive = True
    seq: Annotated[int, Meta(ge=0)]


class FormStart(Op):
    """Start a form, unless it is there already.

    Send it on every page load. An open form adopts a different schema, keeps its data and validates
    it again. A submitted or completed form only learns of new `x-sensitive` and `x-secret` fields,
    and one that was cleaned up comes back for another `form_ttl`.

    Event: `form-started {formId}`.
    """

    name = "form.start"
    role = "user"
    form_id: Id
    form_type: Id
    """It is a `conflict` if the form has another type."""
    schema: Object | None = None
    """A JSON Schema. Without it the form keeps the one that it has. It is ignored for a
    registered type, and a user can replace only a schema that a user brought. See docs/forms.md."""
    data: Object | None = None
    """The first values. They count only when the form is new or reset."""
    reset: bool = False
    """Start a new form under this id. A user gets `conflict` if the old one is `submitted`."""


class FormSet(Op):
    """Set a field, valid or not; null removes its value.

    The field counts as touched, so its error shows. Like every edit, this is a `conflict` unless
    the form is `open`. Setting a secret always makes an event.

    Event: `form-progress {formId, field, completion}`.
    """

    name = "form.set"
    role = "user"
    form_id: Id
    field: str
    """The field's path, such as `address.zip`. A row goes by its number, as in `drivers.0.name`,
    or by its id, as in `drivers.#k3.name`. A backslash escapes a dot inside a name."""
    value: Any


class FormInsert(Op):
    """Append a row to a list field.

    Event: `form-progress {formId, field, completion}`.
    """

    name = "form.insert"
    role = "user"
    form_id: Id
    field: str
    """The list's path."""
    value: Any
    """The new row."""
    row_id: RowId | None = None
    """Your own id for the row. Nothing is added if the list has it already."""


class FormChoose(Op):
    """Add a value to a list of choices, or take it out, and leave the others as they are.

    Event: `form-progress {formId, field, completion}`.
    """

    name = "form.choose"
    role = "user"
    form_id: Id
    field: str
    """The list's path."""
    value: Any
    chosen: bool = True
    """With `false` the value is taken out."""
    before: list[Any] | None = None
    """The value goes ahead of any of these that the list has."""


class FormRemove(Op):
    """Delete a row of a list field.

    The rows after it are renumbered, and their errors with them.

    Event: `form-progress {formId, field, completion}`.
    """

    name = "form.remove"
    role = "user"
    form_id: Id
    field: str
    """The row's path, such as `drivers.1` or `drivers.#k3`."""


class FormStep(Op):
    """Go to a step of the form, counted from 1.

    Event: `form-progress {formId, completion}`.
    """

    name = "form.step"
    role = "user"
    form_id: Id
    step: int


class FormSubmit(Op):
    """Submit the form if it is valid, and show its errors if not.

    Either way it counts as an attempt. A valid form becomes `submitted`, and loses its empty values
    and the fields that don't apply. A form that isn't open stays as it is.

    Event: `form-submitted {formId}`, or `form-rejected {formId, fields}`.
    """

    name = "form.submit"
    role = "user"
    form_id: Id
    seen: Object | None = None
    """The answers that the page shows, with the mask for a value that it can't show. If the form
    has other answers by then, the submit is rejected, or is a `conflict` if the form was
    submitted already. A secret given here replaces the stored one."""
    seen_at: int | None = None
    """A `seq`. The masks in `seen` hold only if no sensitive or secret value was edited since."""


class FormReset(Op):
    """Put the form back to the data that it started with.

    That leaves out secrets and what a timeout cleared. A fork or an import has no such data.

    Event: `form-started {formId}`.
    """

    name = "form.reset"
    role = "user"
    form_id: Id


class FormKeep(Op):
    """Put off the idle timeout, which would clear the form's sensitive answers.

    Event: `form-progress {formId, completion}`.
    """

    name = "form.keep"
    role = "user"
    form_id: Id


class FormComplete(Op):
    """Accept the form, as the backend.

    It becomes `completed`, loses its errors and secrets, and leaves the state after `form_ttl`.
    This also sets `context.business.lastFormSubmitted`.

    Event: `form-completed {formId}`.
    """

    name = "form.complete"
    form_id: Id
    result: Any = None
    """Stored as `submission.result`. Every tab sees it, so don't quote a secret."""


class FormFail(Op):
    """Refuse the form, as the backend, so that it opens again.

    It is a `conflict` if the form is completed. Every tab sees what you pass, so don't quote a
    secret.

    Event: `form-failed {formId}`.
    """

    name = "form.fail"
    form_id: Id
    errors: dict[str, str] | None = None
    """Messages by field. Each lasts until its field changes or the form is submitted again."""
    result: Any = None
    """Stored as `submission.result`."""


class ComponentRegister(Op):
    """Register a component, unless it is there already.

    Send it on every page load. Only a different `type` is a `conflict`.

    A component that goes unused for `component_ttl` moves to the archive, unless a message in the
    state shows it or it is larger than half of `max_event_bytes`. Any op on it brings it back
    whole, and `expect` sees it meanwhile.

    Event: `component-registered {componentId}`.
    """

    name = "component.register"
    role = "user"
    component_id: Id
    type: Id
    state: Object | None = None
    """The state of a new component."""
    keep: bool = False
    """Never move a new component to the archive."""


class ComponentUpdate(Op):
    """Merge into a component's state, or apply a patch to it.

    Event: `component-state-updated {componentId, keys}`.
    """

    name = "component.update"
    role = "user"
    component_id: Id
    updates: Object | None = None
    """Merged into the state. Give either this or `patch`."""
    patch: list[list[Any]] | None = None
    """Steps whose paths start at the state. If one doesn't fit, none applies and the op is a
    `conflict`. See docs/protocol.md#patches."""
    render_time: Annotated[int, Meta(ge=0)] | Annotated[float, Meta(ge=0)] | None = None
    """Stored as `metrics.renderTime`."""


class ComponentInteract(Op):
    """Record that someone used a component.

    It is added to `interactions` and counted in `metrics`. The 101st entry trims that list to the
    latest 50.

    Event: `component-interaction {componentId, type}`.
    """

    name = "component.interact"
    role = "user"
    component_id: Id
    type: Id
    """Any name. `error` also counts in `metrics.errorCount`."""
    data: Any = None


class AgentActivate(Op):
    """Make an agent the current one. A change of agent is a transition.

    Event: `agent-activated {agent, previousAgent?}`.
    """

    name = "agent.activate"
    agent: Id
    """A name on one line. It is trimmed, put in lower case and loses a leading `@`."""


class CommandRecord(Op):
    """Record a command that an agent ran, and activate that agent.

    `result` and `error` can each have 16 KiB, or 1/400 of `max_state_bytes` if that is less. A
    larger one is stored as the start of its text or JSON, followed by `...`.

    Event: `command-recorded {agent, command, success}`.
    """

    name = "command.record"
    agent: Id
    """As for `agent.activate`."""
    command: Id
    """A name on one line. It is trimmed."""
    success: bool | None = None
    """Without it, a command has succeeded unless it has an `error`."""
    result: Any = None
    error: str | None = None


class CommandUndo(Op):
    """Mark the newest command that is not yet undone.

    It looks among the latest 50. Greetings and the common workflows then skip that command. The
    count, the type and the transitions stay, and nothing that the command did is reverted.

    Event: `command-undone {agent, command}`.
    """

    name = "command.undo"


class TimerSet(Op):
    """Set a timer, which gives staff an event with its `name` and `data` when it is due.

    See docs/embedding.md.

    Event: none.
    """

    name = "timer.set"
    key: Id
    """A timer with the same key is replaced."""
    name_: TimerName = field(name="name")
    after: Milliseconds | None = None
    """Milliseconds from now. Give either this or `at`."""
    at: Milliseconds | None = None
    """Milliseconds since 1970, on the server's clock. A past time fires at once."""
    every: Milliseconds | None = None
    """Repeat at this interval, of at least 100 milliseconds. Missed turns fire only once."""
    data: Object | None = None
    """At most `max_timer_bytes`. The idle timeout doesn't clean it, so keep sensitive values
    out."""


class TimerCancel(Op):
    """Delete the timer with this key, if there is one.

    Event: none.
    """

    name = "timer.cancel"
    key: Id


OPS: dict[str, type[Op]] = {op.name: op for op in Op.__subclasses__()}
"""The built-in ops."""


class AppOp(Op):
    """The base of the ops that an app defines."""

    sent: Object
    values: Object
    """The arguments as the app's own types."""
