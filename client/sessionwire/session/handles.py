"""The verbs of one form and of one component. A handle is only a name: making one sends nothing."""

from typing import Any

from sessionwire.protocol import Ack, Component, Form, Patch, ops, queries
from sessionwire.protocol.encoding import Expect
from sessionwire.protocol.ops import Object

from .backend import Backend, Pending, read, write
from .replica import Replica


class _Handle:
    def __init__(self, id: str, replica: Replica, backend: Backend) -> None:
        self.id = id
        self._replica = replica
        self._backend = backend

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id!r} in {self._replica.session}>"


class FormHandle(_Handle):
    """From `Session.form`. A field is a dotted path, such as `drivers.0.name`."""

    @property
    def current(self) -> Form | None:
        """The form in the session's state, if it is there."""
        return self._replica.state["forms"].get(self.id)

    def fetch(self) -> Pending[Form]:
        """Ask the server, which also has completed forms that the state no longer holds."""
        return read(self._backend, queries.FormQuery(self.id))

    def secrets(self) -> Pending[Object]:
        """The `x-secret` values by field, for the form's backend. Read them before `complete`."""
        return read(self._backend, queries.SecretsQuery(self.id))

    def start(
        self,
        form_type: str,
        schema: Object | None = None,
        *,
        data: Object | None = None,
        reset: bool = False,
        expect: Expect | None = None,
    ) -> Pending[Ack]:
        """Create the form. Calling it again keeps the answers, unless `reset` is set."""
        return write(self._backend, ops.FormStart(self.id, form_type, schema, data, reset), expect)

    def set(self, field: str, value: Any, *, expect: Expect | None = None) -> Pending[Ack]:
        """Store an answer, even an invalid one. `None` takes it out."""
        return write(self._backend, ops.FormSet(self.id, field, value), expect)

    def insert(
        self, field: str, value: Any, *, row_id: str | None = None, expect: Expect | None = None
    ) -> Pending[Ack]:
        """Add a row at the end of a list. With a `row_id`, it is the field `drivers.#ID`."""
        return write(self._backend, ops.FormInsert(self.id, field, value, row_id), expect)

    def choose(
        self,
        field: str,
        value: Any,
        chosen: bool = True,
        *,
        before: list[Any] | None = None,
        expect: Expect | None = None,
    ) -> Pending[Ack]:
        """Tick or untick one value in a list of choices."""
        return write(self._backend, ops.FormChoose(self.id, field, value, chosen, before), expect)

    def remove(self, field: str, *, expect: Expect | None = None) -> Pending[Ack]:
        """Take out a row, such as `drivers.1`."""
        return write(self._backend, ops.FormRemove(self.id, field), expect)

    def step(self, step: int, *, expect: Expect | None = None) -> Pending[Ack]:
        """Move to a step. The first is 1."""
        return write(self._backend, ops.FormStep(self.id, step), expect)

    def submit(
        self,
        *,
        seen: Object | None = None,
        seen_at: int | None = None,
        expect: Expect | None = None,
    ) -> Pending[Ack]:
        """Try to submit. An invalid form raises nothing: it stays `open` and shows its errors."""
        return write(self._backend, ops.FormSubmit(self.id, seen, seen_at), expect)

    def reset(self, *, expect: Expect | None = None) -> Pending[Ack]:
        """Go back to the data that the form started with."""
        return write(self._backend, ops.FormReset(self.id), expect)

    def keep(self, *, expect: Expect | None = None) -> Pending[Ack]:
        """Put off the idle timeout."""
        return write(self._backend, ops.FormKeep(self.id), expect)

    def complete(self, result: Any = None, *, expect: Expect | None = None) -> Pending[Ack]:
        """Accept the form, as its backend."""
        return write(self._backend, ops.FormComplete(self.id, result), expect)

    def fail(
        self,
        errors: dict[str, str] | None = None,
        *,
        result: Any = None,
        expect: Expect | None = None,
    ) -> Pending[Ack]:
        """Send the form back, as its backend, with a text for each wrong field."""
        return write(self._backend, ops.FormFail(self.id, errors, result), expect)


class ComponentHandle(_Handle):
    """From `Session.component`."""

    @property
    def current(self) -> Component | None:
        """The component in the session's state, if it is there."""
        return self._replica.state["components"].get(self.id)

    def register(
        self,
        type: str,
        state: Object | None = None,
        *,
        keep: bool = False,
        expect: Expect | None = None,
    ) -> Pending[Ack]:
        """Create the component. Calling it again keeps its state."""
        return write(self._backend, ops.ComponentRegister(self.id, type, state, keep), expect)

    def update(
        self,
        updates: Object | None = None,
        *,
        patch: Patch | None = None,
        render_time: float | None = None,
        expect: Expect | None = None,
    ) -> Pending[Ack]:
        """Change its state by a merge, or by a patch with paths that start inside that state."""
        steps = None if patch is None else [list(step) for step in patch]
        op = ops.ComponentUpdate(self.id, updates, steps, render_time)
        return write(self._backend, op, expect)

    def interact(
        self, type: str, data: Any = None, *, expect: Expect | None = None
    ) -> Pending[Ack]:
        """Log a click or some other use."""
        return write(self._backend, ops.ComponentInteract(self.id, type, data), expect)
