import pytest

from harness import make_token
from sessionwire.client import SessionwireError, connect


class Issuer:
    """A token function whose tokens last ten minutes."""

    def __init__(self, server):
        self.clock = server.clock
        self.sub, self.sessions = "ada", ["*"]
        self.calls = 0
        self.down = False

    def __call__(self):
        self.calls += 1
        if self.down:
            raise ConnectionError("the issuer is down")
        return make_token(self.sub, "user", self.sessions, exp=self.clock.now() // 1000 + 600)


@pytest.fixture
def issuer(server):
    return Issuer(server)


async def pass_time(server, client, session, seconds):
    """Move both clocks, with a round trip often enough that no heartbeat is missed."""
    for _ in range(seconds // 20):
        await server.clock.advance(20)
        await client.clock.advance(20)
        await session.recent_context()


@pytest.mark.parametrize("token", [None, "nonsense", lambda: "nonsense"])
async def test_a_token_that_is_refused_at_first_raises(server, token):
    with pytest.raises(SessionwireError, match="unauthorized"):
        async with connect(server.url, token=token):
            pass


async def test_an_error_of_the_token_function_comes_out_of_connect(server, issuer):
    issuer.down = True
    with pytest.raises(ConnectionError, match="issuer"):
        async with connect(server.url, token=issuer):
            pass


async def test_a_token_is_swapped_before_it_expires(server, remote, issuer):
    async def fetch():
        return issuer()

    client = await remote(server, fetch)
    await pass_time(server, client, await client.wire.session("s1"), 1200)
    assert (issuer.calls, client.proxy.accepted) == (3, 1)


async def test_a_failed_renewal_is_tried_again_in_time(server, remote, issuer):
    client = await remote(server, issuer)
    session = await client.wire.session("s1")
    issuer.down = True
    await pass_time(server, client, session, 560)
    issuer.down = False
    await pass_time(server, client, session, 100)
    assert (issuer.calls, client.proxy.accepted) == (3, 1)


async def test_a_lost_connection_does_not_fetch_a_token(server, remote, issuer):
    client = await remote(server, issuer)
    await client.go_offline()
    await client.come_back()
    assert issuer.calls == 1


async def test_after_expiry_a_fresh_token_carries_on_without_loss(server, remote, issuer, tab):
    client = await remote(server, issuer)
    session = await client.wire.session("s1")
    events = session.events()
    await server.clock.advance(601)
    await client.until("connecting")
    await tab.op("message.add", type="assistant", content="Meanwhile")
    write = session.add_message("user", "Back")

    issuer.down = True
    await client.retry()
    await client.next_delay()
    issuer.down = False
    await client.come_back()
    await write
    assert [(await anext(events)).by for _ in range(2)] == ["backend", "ada"]


async def test_a_fixed_token_that_expires_closes_the_client(server, remote, issuer):
    client = await remote(server, issuer())
    session = await client.wire.session("s1")
    events = session.events()
    await server.clock.advance(601)
    with pytest.raises(SessionwireError, match="unauthorized"):
        await anext(events)
    with pytest.raises(SessionwireError, match="unauthorized"):
        await session.add_message("user", "Late")
    assert client.wire.status == "closed"
    assert not client.clock.calls


async def test_another_subject_does_not_send_the_first_ones_writes(server, remote, issuer, tab):
    client = await remote(server, issuer)
    session = await client.wire.session("s1")
    await server.clock.advance(601)
    await client.until("connecting")
    write = session.add_message("user", "From Ada")
    issuer.sub = "bob"
    await client.retry()
    with pytest.raises(SessionwireError, match=r"unauthorized.*ada.*bob"):
        await write
    assert client.wire.status == "closed"
    assert await tab.sync() == []


async def test_a_renewal_that_grants_less_ends_only_those_sessions(server, remote, issuer):
    client = await remote(server, issuer)
    kept, lost = await client.wire.session("s1"), await client.wire.session("s2")
    issuer.sessions = ["s1"]
    await pass_time(server, client, kept, 600)
    with pytest.raises(SessionwireError, match="forbidden"):
        await anext(lost.events())


async def test_a_copy_follows_its_tokens_audience_and_resumes_within_it(server, remote, tab):
    roles = iter(["operator", "user"])

    def token():
        return make_token("olga", next(roles), exp=server.clock.now() // 1000 + 600)

    client = await remote(server, token)
    session = await client.wire.session("s1")
    for name, visible in [("context-updated", True), ("hidden", False)]:
        events = session.events()
        await client.go_offline()
        await tab.op("context.update", updates={name: 1}, audience="staff")
        await client.come_back()
        assert (await anext(events)).name == name
        assert ("staffContext" in session.state) == visible
        if visible:
            await pass_time(server, client, session, 600)
