"""The ops: every write that a client can ask for, with its arguments."""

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
    """Add a message, finished or as the start of a stream, or a note for staff."""

    name = "message.add"
    role = "user"
    type: MessageType
    content: str | Object | None = None
    message_id: Id | None = None
    parts: list[Object] | None = None
    reply_to: Id | None = None
    metadata: Object | None = None
    streaming: bool = False
    audience: Audience = "user"


class MessageAppend(Op):
    """Append text to a streaming message, or to one of its parts."""

    name = "message.append"
    message_id: Id
    text: str
    part_id: Id | None = None


class MessagePart(Op):
    """Add a part to an open message, or replace the part that has its id."""

    name = "message.part"
    message_id: Id
    part: Object


class MessageEnd(Op):
    """End a stream, or pause it until a person answers."""

    name = "message.end"
    message_id: Id
    status: Literal["done", "failed", "waiting"] = "done"
    metadata: Object | None = None


class MessageCancel(Op):
    """Cancel one open message. With no id this is Stop, and cancels them all."""

    name = "message.cancel"
    role = "user"
    message_id: Id | None = None
    seen: Seen | None = None


class MessageRespond(Op):
    """Answer a part that awaits a person, such as a tool call to approve or to run."""

    name = "message.respond"
    role = "user"
    message_id: Id
    part_id: Id
    value: Any
    seen: Seen | None = None
    reason: Remark | None = None
    error: Remark | None = None


class MessageResume(Op):
    """Let a waiting message stream again."""

    name = "message.resume"
    message_id: Id


class MessageRetry(Op):
    """Ask again in a new version of the message, with an edit if one is given."""

    name = "message.retry"
    role = "user"
    message_id: Id
    content: str | Object | None = None
    parts: list[Object] | None = None
    seen: Seen | None = None
    metadata: Object | None = None


class MessageSwitch(Op):
    """Make another version of a message current, with what followed it."""

    name = "message.switch"
    role = "user"
    message_id: Id
    version: Version
    seen: Seen | None = None


class MessageUpdate(Op):
    """Replace a message's content, or merge into its metadata."""

    name = "message.update"
    role = "user"
    message_id: Id
    content: str | Object | None = None
    metadata: Object | None = None


class MessageReact(Op):
    """Set one's reaction to a message; null takes it back."""

    name = "message.react"
    role = "user"
    message_id: Id
    value: Any


class MessageRemove(Op):
    """Remove a message and its versions from the state and the history."""

    name = "message.remove"
    role = "user"
    message_id: Id


class ContextUpdate(Op):
    """Merge into the context, or for the audience `staff`, into `staffContext`."""

    name = "context.update"
    updates: Object
    audience: Audience = "user"


class PreferencesUpdate(Op):
    """Merge into the preferences."""

    name = "preferences.update"
    role = "user"
    updates: Object


class SessionUpdate(Op):
    """Set the title, the labels or the assignee; null removes one."""

    name = "session.update"
    role = "user"
    # Every commit stores these with the summary, and every list shows them.
    title: Annotated[str, Meta(max_length=1000)] | UnsetType | None = UNSET
    labels: Annotated[list[Id], Meta(max_length=100)] | UnsetType | None = UNSET
    assignee: Id | UnsetType | None = UNSET


class SessionClear(Op):
    """Go back to the empty state, keeping only the preferences."""

    name = "session.clear"


class SessionRead(Op):
    """Record that the sender has read up to this `seq`, on all their devices."""

    name = "session.read"
    role = "viewer"
    is_passive = True
    seq: Annotated[int, Meta(ge=0)]


class FormStart(Op):
    """Start a form, unless it is there already."""

    name = "form.start"
    role = "user"
    form_id: Id
    form_type: Id
    schema: Object | None = None
    data: Object | None = None
    reset: bool = False


class FormSet(Op):
    """Set a field, valid or not; null removes its value."""

    name = "form.set"
    role = "user"
    form_id: Id
    field: str
    value: Any


class FormInsert(Op):
    """Append a row to a list field."""

    name = "form.insert"
    role = "user"
    form_id: Id
    field: str
    value: Any
    row_id: RowId | None = None


class FormChoose(Op):
    """Add a value to a list of choices, or take it out, and leave the others as they are."""

    name = "form.choose"
    role = "user"
    form_id: Id
    field: str
    value: Any
    chosen: bool = True
    before: list[Any] | None = None


class FormRemove(Op):
    """Delete a row of a list field."""

    name = "form.remove"
    role = "user"
    form_id: Id
    field: str


class FormStep(Op):
    """Go to a step of the form, counted from 1."""

    name = "form.step"
    role = "user"
    form_id: Id
    step: int


class FormSubmit(Op):
    """Submit the form if it is valid, and show its errors if not."""

    name = "form.submit"
    role = "user"
    form_id: Id
    seen: Object | None = None
    seen_at: int | None = None


class FormReset(Op):
    """Put the form back to the data that it started with."""

    name = "form.reset"
    role = "user"
    form_id: Id


class FormKeep(Op):
    """Put off the idle timeout, which would clear the form's sensitive answers."""

    name = "form.keep"
    role = "user"
    form_id: Id


class FormComplete(Op):
    """The backend accepted the form."""

    name = "form.complete"
    form_id: Id
    result: Any = None


class FormFail(Op):
    """The backend refused the form, which opens again with these errors by field."""

    name = "form.fail"
    form_id: Id
    errors: dict[str, str] | None = None
    result: Any = None


class ComponentRegister(Op):
    """Register a component, unless it is there already."""

    name = "component.register"
    role = "user"
    component_id: Id
    type: Id
    state: Object | None = None
    keep: bool = False


class ComponentUpdate(Op):
    """Merge into a component's state, or apply a patch to it."""

    name = "component.update"
    role = "user"
    component_id: Id
    updates: Object | None = None
    patch: list[list[Any]] | None = None
    render_time: Annotated[int, Meta(ge=0)] | Annotated[float, Meta(ge=0)] | None = None


class ComponentInteract(Op):
    """Record that someone used a component."""

    name = "component.interact"
    role = "user"
    component_id: Id
    type: Id
    data: Any = None


class AgentActivate(Op):
    """Make an agent the current one. A change of agent is a transition."""

    name = "agent.activate"
    agent: Id


class CommandRecord(Op):
    """Record a command that an agent ran, and activate that agent."""

    name = "command.record"
    agent: Id
    command: Id
    success: bool | None = None
    result: Any = None
    error: str | None = None


class CommandUndo(Op):
    """Mark the newest command that is not yet undone."""

    name = "command.undo"


class TimerSet(Op):
    """Have staff get an event `after` a time, or `at` one since 1970. The same key replaces."""

    name = "timer.set"
    key: Id
    name_: TimerName = field(name="name")
    after: Milliseconds | None = None
    at: Milliseconds | None = None
    every: Milliseconds | None = None
    data: Object | None = None


class TimerCancel(Op):
    """Delete the timer with this key, if there is one."""

    name = "timer.cancel"
    key: Id


OPS: dict[str, type[Op]] = {op.name: op for op in Op.__subclasses__()}
"""The built-in ops."""


class AppOp(Op):
    """The base of the ops that an app defines."""

    sent: Object
    values: Object
    """The arguments as the app's own types."""
