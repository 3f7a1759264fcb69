"""What each route does."""

import secrets
from functools import cache
from typing import TYPE_CHECKING

from msgspec import Raw
from msgspec.json import encode
from prometheus_client import generate_latest
from starlette.requests import Request
from starlette.responses import Response

from sessionwire import runtime
from sessionwire.kernel.access import Identity, check_admin, check_granted, check_service
from sessionwire.protocol import json_schema
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Error, Result, SendQuery
from sessionwire.protocol.parsing import convert
from sessionwire.protocol.queries import CrossSessionQuery, SessionsQuery, WorkflowsQuery
from sessionwire.runtime import copying
from sessionwire.runtime.failures import store_errors

from .. import tokens
from ..accounts import QUERY_WEIGHT, STATE_WEIGHT, survey_for
from ..authentication import bearer
from ..connections import Connections
from ..intake import decode, query_request
from .batch import Batch, posted_ops
from .bodies import Fork, Guest, Health, Revocation, StoredSession
from .events import EventStream
from .rates import Rates, network_of
from .reading import check_unwanted_body, last_position, query_args, session_id
from .responses import HEADERS, error_response, json_response
from .usage import usage_of

if TYPE_CHECKING:
    from sessionwire.runtime.live_session import LiveSession


class Read(runtime.Request):
    """The whole state. It is encoded in its turn, since later ops change it before the commit."""

    __slots__ = ()

    def decide(self, room: "LiveSession", now: int) -> runtime.Answer:
        session = room.session
        stored = StoredSession(session.id, session.seq, session.at, session.state)
        return Result("", Raw(encode(stored)))


class Api:
    """A body is read only once its sender is known, and so counts toward that sender's limits."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._runtime, self._authenticator = connections.runtime, connections.authenticator
        self._settings = settings = self._runtime.settings
        guests, clock = settings.guests_per_minute, self._runtime.clock
        self._guest_rates = Rates(
            guests / 60, guests, clock, f"An address may start {guests} guests a minute."
        )

    async def list_sessions(self, request: Request) -> Response:
        return await self._query(await self.admit(request), request, SessionsQuery.name, None)

    async def get_workflows(self, request: Request) -> Response:
        return await self._query(await self.admit(request), request, WorkflowsQuery.name, None)

    async def get_session(self, request: Request) -> Response:
        session = _granted_session(await self.admit(request), request)
        caller = runtime.AwaitableCaller()
        return json_response(
            await usage_of(request).read(Read(caller, session), caller, STATE_WEIGHT)
        )

    async def post_ops(self, request: Request) -> Response:
        try:
            who = await self._identify(request)
        except SessionwireError:
            await check_unwanted_body(request)
            raise
        session, usage = _granted_session(who, request), usage_of(request)
        batch = Batch(self._runtime, usage, session, usage.take_turn)
        ops = posted_ops(await usage.body(request), self._settings.window)
        if type(ops) is not list:
            [answer] = await batch.apply([ops])
            return error_response(answer) if isinstance(answer, Error) else json_response(answer)
        answers = await batch.apply(ops)
        return json_response(
            answers, retry_after=batch.failure.retry_after if batch.failure else None
        )

    async def get_events(self, request: Request) -> EventStream:
        who = await self.admit(request)
        session = _granted_session(who, request)
        return EventStream(self._connections, who, session, last_position(request))

    async def get_query(self, request: Request) -> Response:
        who = await self.admit(request)
        return await self._query(who, request, request.path_params["query"], session_id(request))

    async def get_export(self, request: Request) -> Response:
        check_service(who := await self.admit(request), "Exporting")
        session = _granted_session(who, request)
        return json_response(Raw(await copying.export_session(self._runtime, session)))

    async def put_import(self, request: Request) -> Response:
        check_admin(who := await self.admit(request), "Importing")
        session = _granted_session(who, request)
        body = await usage_of(request).body(request, self._settings.max_import_bytes)
        return json_response(await copying.import_session(self._runtime, session, bytes(body)))

    async def post_fork(self, request: Request) -> Response:
        check_service(who := await self.admit(request), "Forking")
        session = _granted_session(who, request)
        body = await usage_of(request).body(request)
        fork = convert(decode(body.strip() or b"{}"), Fork, "fork")
        check_granted(who, to := fork.to or copying.fork_id(session))
        return json_response(await copying.fork(self._runtime, session, to, fork.up_to))

    async def delete_session(self, request: Request) -> Response:
        check_admin(who := await self.admit(request), "Erasing")
        await self._runtime.erase(_granted_session(who, request))
        return Response(status_code=204)

    async def get_metrics(self, request: Request) -> Response:
        check_admin(await self.admit(request), "Reading the metrics")
        text = generate_latest(self._runtime.metrics.registry)
        return Response(text, headers=HEADERS, media_type="text/plain; version=0.0.4")

    async def post_guest(self, request: Request) -> Response:
        settings, clock = self._settings, self._runtime.clock
        if not (settings.guests and settings.secret):
            raise SessionwireError("not_found", "Guests are off. The setting guests turns them on.")
        if shown := bearer(request):
            guest = await self._authenticator.identify_guest(shown)
            usage_of(request).begin(guest)
            usage_of(request).take_turn()
        else:
            self._guest_rates.take(network_of(request))
            sub = f"guest-{secrets.token_hex(16)}"
            guest = Identity(sub, "user", [f"{sub}:*"])
        token = tokens.issue(settings.secret, guest, clock, settings.guest_ttl, guest=True)
        return json_response(Guest(guest.sub, token))

    async def post_revocation(self, request: Request) -> Response:
        check_admin(await self.admit(request), "Revoking")
        body = await usage_of(request).body(request)
        await self._runtime.revoke(convert(decode(body), Revocation, "revocation").sub)
        return Response(status_code=204)

    async def get_health(self, request: Request) -> Response:
        return json_response(Health())

    async def get_readiness(self, request: Request) -> Response:
        if self._runtime.draining:
            raise SessionwireError("unavailable", "The server is shutting down.")
        try:
            with store_errors():
                await self._runtime.store.ping()
        except SessionwireError:
            raise SessionwireError("unavailable", "The store failed.") from None
        return json_response(Health())

    async def get_schema(self, request: Request) -> Response:
        return json_response(_encoded_schema())

    async def admit(self, request: Request) -> Identity:
        who = await self._identify(request)
        usage_of(request).take_turn()
        return who

    async def _identify(self, request: Request) -> Identity:
        who, usage = await self._authenticator.identify(request, None), usage_of(request)
        usage.begin(who)
        await usage.until()
        return who

    async def _query(
        self, who: Identity, request: Request, name: str, session: str | None
    ) -> Response:
        caller = runtime.AwaitableCaller()
        asked = query_request(caller, who, SendQuery("", name, session, query_args(request, name)))
        usage = usage_of(request)
        if isinstance(asked, CrossSessionQuery):
            value = await survey_for(usage.account, self._runtime, who, asked)
            usage.check()
            return json_response(value)
        return json_response(await usage.read(asked, caller, QUERY_WEIGHT))


def _granted_session(who: Identity, request: Request) -> str:
    session = session_id(request)
    check_granted(who, session)
    return session


@cache
def _encoded_schema() -> Raw:
    return Raw(encode(json_schema()))
