"""An app's own state and ops, through real sockets and stores."""

import asyncio
import html
import random
from dataclasses import dataclass, field, make_dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, NewType
from unittest.mock import AsyncMock

import jsonschema
import pytest
from openapi_spec_validator import validate
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    computed_field,
    field_validator,
)
from pydantic.alias_generators import to_camel

from harness import Refused, make_token, refused
from harness.docs import blocks
from sessionwire.client import blocking, connect
from sessionwire.protocol import SessionwireError
from sessionwire.server import ConfigurationError, Identity, Sessionwire, features
from sessionwire.storage import SqliteStore


@dataclass
class Anything:
    value: Any = None
    number: int = 0


@dataclass
class Line:
    sku: str
    count: int = 1


class Guest(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)
    full_name: str
    age: int = Field(18, ge=0)

    @field_validator("full_name")
    @classmethod
    def known(cls, name):
        if name == "nobody":
            raise ValueError("Say who it is")
        if name == "bug":
            raise KeyError(name)
        return name


class Party(BaseModel):
    guest_list: list[Guest] = Field([], alias="guestList")
    budget: Decimal = Field(Decimal(0), le=100)

    @computed_field
    def size(self) -> int:
        return len(self.guest_list)


def documented(wire, stock=None):
    names = {"wire": wire, "stock": stock or AsyncMock()}
    for block in blocks("docs/features.md", "python"):
        exec(block, names)


def shop(wire):
    documented(wire)
    box, party = wire.feature("box", Anything), wire.feature("party", Party)

    @box.op
    def put(state: Anything, value: Any) -> None:
        state.value = value

    @box.op
    def order(state, lines: list[Line], on: date, size: Literal["s", "l"] = "s") -> None:
        """Order these lines."""
        state.value = [on.isoweekday(), size, *(line.sku * line.count for line in lines)]

    @box.op
    def misbehave(state: Anything, how: str) -> None:
        state.value["inner"].append("changed")
        if how == "cancel":
            raise asyncio.CancelledError
        if how in ("conflict", "unavailable"):
            raise SessionwireError(how, "Not now.")
        state.number = {"type": "private", "nan": float("nan"), "return": 1, "huge": 2**60}[how]
        return state if how == "return" else None

    @party.op
    def invite(state: Party, guest: Guest, times: Annotated[int, Field(ge=1)] = 1) -> None:
        state.guest_list += [guest] * times

    @party.op
    def spend(state: Party, amount: Decimal) -> None:
        state.budget += amount


@pytest.fixture
async def server(serve):
    return await serve(setup=shop)


async def refusal(tab, op, **args):
    with pytest.raises(Refused) as caught:
        await tab.op(op, **args)
    return caught.value.code, caught.value.message


async def test_the_documented_cart(serve, any_store):
    stock = AsyncMock()
    server = await serve(any_store, setup=lambda wire: documented(wire, stock))
    ada, bob = await server.tab(sub="ada", role="user"), await server.tab(sub="bob", role="user")
    assert "cart" not in ada.state

    event = await ada.op("cart.add", sku="tea", count=2)
    assert (event["name"], event["by"], event["data"]) == ("cart.add", "ada", {})
    await server.wire.idle("s1")
    assert stock.reserve.call_args.args == ("tea", {"tea": 2})
    await asyncio.gather(ada.op("cart.add", sku="tea"), bob.op("cart.add", sku="tea"))
    assert await refusal(ada, "cart.add", sku="tea", count=2) == (
        "conflict",
        "At most five of each.",
    )
    assert await ada.op("cart.add", sku="tea", count=0) is None
    await bob.op("votes.cast", stars=4)
    assert await refusal(bob, "votes.cast", stars=6) == (
        "invalid",
        'votes.cast: "stars" is wrong: expected `int` <= 5.',
    )
    assert (await refusal(ada, "cart.empty"))[0] == "forbidden"
    assert (await refusal(await server.tab(role="viewer"), "cart.add", sku="x"))[0] == "forbidden"

    server.setup = None  # An old log needs no old function.
    await server.restart()
    tab = await server.tab()
    assert tab.state["cart"] == {"items": {"tea": 4}}
    assert tab.state["votes"] == {"stars": {"bob": 4}}
    await tab.op("session.clear")
    assert not {"cart", "votes"} & tab.state.keys()


async def test_every_client_sends_them(server, http):
    body = {"id": "once", "op": "cart.add", "args": {"sku": "http"}}
    for _ in range(2):
        assert (await http(server.url).post("/v1/sessions/s1/ops", json=body)).is_success
    async with connect(server.url, token=make_token()) as client:
        session = await client.session("s1")
        await session.op("cart.add", {"sku": "async"})
        await session.op("party.invite", {"guest": Guest(fullName="Ada")})
        with pytest.raises(SessionwireError, match=r"cart\.add, cart\.empty"):
            await session.op("cart.ad")

    def in_thread():
        with blocking.connect(server.url, token=make_token()) as client:
            client.session("s1").op("cart.add", {"sku": "blocking"})
        server.wire.blocking_session("s1").op("cart.add", {"sku": "thread"})

    await asyncio.to_thread(in_thread)
    local = await server.wire.session("s1")
    await local.op("votes.cast", {"stars": 1})
    assert local.state["cart"]["items"] == {"http": 1, "async": 1, "blocking": 1, "thread": 1}
    assert local.state["votes"]["stars"] == {"server": 1}
    assert local.state["party"]["guestList"] == [{"fullName": "Ada", "age": 18}]


async def test_a_wrong_argument_is_named(ada):
    day = {"on": "2026-01-02"}
    for op, args, naming in [
        ("cart.add", {}, '"sku" is missing'),
        ("cart.add", {"sku": "a", "cuont": 1}, '"cuont". It takes: sku, count.'),
        ("cart.add", {"sku": "a", "count": "2"}, '"count" is wrong'),
        ("cart.add", {"sku": "a", "count": True}, '"count" is wrong'),
        ("cart.add", {"sku": None}, '"sku" is wrong'),
        ("votes.cast", {"stars": 1, "who": {"sub": "bob"}}, 'unknown field "who"'),
        ("box.order", {"lines": [{"sku": 1}], **day}, '"lines[0].sku" is wrong'),
        ("box.order", {"lines": [{"sku": "a", "cuont": 2}], **day}, '"lines[0].cuont" is wrong'),
        ("box.order", {"lines": [], "on": "Friday"}, '"on" is wrong'),
        ("box.order", {"lines": [], "size": "m", **day}, '"size" is wrong'),
        ("party.invite", {"guest": {"fullName": "a", "age": -1}}, '"guest.age" is wrong'),
        ("party.invite", {"guest": {"fullName": "nobody"}}, "say who it is."),
        ("party.invite", {"guest": {"fullName": "a"}, "times": 0}, '"times" is wrong'),
        ("party.invite", {"guest": {"fullName": "a"}, "times": "2"}, '"times" is wrong'),
    ]:
        code, message = await refusal(ada, op, **args)
        assert code == "invalid" and naming in message, message
    assert ada.seq == 0
    await ada.op("box.order", lines=[{"sku": "a", "count": 2}, {"sku": "b"}], **day)
    assert ada.state["box"]["value"] == [5, "s", "aa", "b"]


async def test_an_op_that_fails_changes_nothing(server, ada, caplog):
    await ada.op("box.put", value={"inner": []})
    await ada.op("party.spend", amount="99.5")
    for how, expected in [
        ("conflict", "conflict"),
        ("unavailable", "forbidden"),
        ("private", "damaged"),
        ("cancel", "damaged"),
        ("type", "damaged"),
        ("nan", "damaged"),
        ("return", "damaged"),
        ("huge", "invalid"),
    ]:
        code, message = await refusal(ada, "box.misbehave", how=how)
        assert code == expected and "private" not in message
    assert (await refusal(ada, "party.spend", amount=1))[0] == "damaged"
    assert (await refusal(ada, "party.invite", guest={"fullName": "bug"}))[0] == "damaged"

    state = (await server.tab()).state
    assert state["box"] == {"value": {"inner": []}, "number": 0}
    assert state["party"] == {"guestList": [], "budget": "99.5", "size": 0}
    for logged in ("KeyError", "left box.number with", "returns nothing", "left party.budget"):
        assert logged in caplog.text
    assert "private" not in caplog.text.replace('"private"', "")  # The traceback quotes the source.


async def test_a_dataclass_is_stored_whole_and_read_back(serve):
    class Size(Enum):
        SMALL = "s"

    @dataclass
    class Order:
        lines: dict[int, Line] = field(default_factory=lambda: {7: Line("tea")})
        tags: set[str] = field(default_factory=set)
        size: Size = Size.SMALL
        total: Decimal = Decimal("0.10")
        due: date | None = None

    server = await serve()
    order = server.wire.feature("order", Order)

    @order.op
    def tag(state: Order, tag: str, due: date) -> None:
        state.tags.add(tag)
        state.total, state.due = state.total * 3, due

    tab = await server.tab()
    await tab.op("order.tag", tag="gift", due="2026-01-02")
    assert tab.state["order"] == {
        "lines": {"7": {"sku": "tea", "count": 1}},
        "tags": ["gift"],
        "size": "s",
        "total": "0.30",
        "due": "2026-01-02",
    }
    assert order.read(tab.state) == Order(tags={"gift"}, total=Decimal("0.3"), due=date(2026, 1, 2))


async def test_what_would_not_read_back_is_refused(server, tab, caplog):
    class Page(BaseModel):
        title: Annotated[str, AfterValidator(str.strip)] = ""
        body: Annotated[str, AfterValidator(html.escape)] = ""
        tags: set[str] = set()

    @dataclass
    class Gift(Line):
        note: str = "lost"

    @dataclass
    class Basket:
        lines: list[Line] = field(default_factory=list)
        weight: float | None = None

    @server.wire.feature("page", Page).op
    def write(state, key: str, text: str) -> None:
        setattr(state, key, set(text) if key == "tags" else text)

    @server.wire.feature("basket", Basket).op
    def fill(state, gift: bool) -> None:
        state.lines, state.weight = ([Gift("tea")], 1) if gift else ([], float("inf"))

    await tab.op("page.write", key="tags", text="the quick brown fox")
    assert tab.state["page"]["tags"] == sorted(set("the quick brown fox"))
    patch = (await tab.op("page.write", key="title", text=" Hi "))["patch"]
    assert patch == [["set", ["page", "title"], "Hi"]]
    assert (await refusal(tab, "page.write", key="body", text="a&b"))[0] == "damaged"
    assert "changes a value each time" in caplog.text
    for gift, place in ((True, "basket.lines"), (False, "basket.weight")):
        assert (await refusal(tab, "basket.fill", gift=gift))[0] == "damaged"
        assert f"left {place} with" in caplog.text


async def test_what_was_removed_is_not_replayed(server, tab):
    for session, left in enumerate([{}, {"cards": []}, {"cards": ["kept"]}]):
        tab = await server.tab(f"s{session}")
        await tab.op("box.put", value={"cards": ["kept", "regretted"]})
        await tab.op("box.put", value=left)
        peer = await server.peer()
        await peer.send({"type": "subscribe", "session": tab.session, "after": {"seq": 0, "at": 0}})
        assert "regretted" not in str(await peer.until("ready"))


def any_json(rng, depth=3):
    kind = rng.randrange(4 if depth else 1)
    if kind == 0:
        return rng.choice([0, 1, True, False, None, "a", "b", 0.5])
    items = [any_json(rng, depth - 1) for _ in range(rng.randrange(5))]
    return dict(zip(rng.sample("abcde", 5), items, strict=False)) if kind == 1 else items


def nudged(rng, value):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.2:
        return any_json(rng)
    value, key = value.copy(), rng.choice([*value] if type(value) is dict else range(len(value)))
    if rng.random() < 0.3:
        del value[key]
    else:
        value[key] = nudged(rng, value[key])
    return [*value, any_json(rng, 1)] if type(value) is list and rng.random() < 0.3 else value


async def test_a_patch_makes_exactly_the_new_state(tab):
    rng, value = random.Random(1), [[]]
    for _ in range(300):
        await tab.op("box.put", value=(value := nudged(rng, value) or [[]]))
        assert typed(tab.state["box"]["value"]) == typed(value)


def typed(value):
    if type(value) is dict:
        return tuple((key, typed(item)) for key, item in value.items())
    return [*map(typed, value)] if type(value) is list else repr(value)


async def test_a_small_change_makes_a_small_patch(tab):
    rows = [{"id": n, "text": "x" * 20} for n in range(100)]
    await tab.op("box.put", value=rows)
    at = ["box", "value"]
    rows[7]["text"] = "new"
    assert (await tab.op("box.put", value=rows))["patch"] == [["set", [*at, 7, "text"], "new"]]
    shifted = await tab.op("box.put", value=[*rows[1:], 1])
    assert shifted["patch"] == [["del", [*at, 0]], ["add", at, 1]]


async def test_the_state_has_limits(serve):
    server = await serve(setup=shop, max_feature_bytes=2000, max_depth=4)
    tab = await server.tab()
    await tab.op("box.put", value={f"{n}": 0 for n in range(200)})
    assert (await refusal(tab, "box.put", value="x" * 2000))[0] == "too_large"
    assert "nested too deeply" in (await refusal(tab, "box.put", value=[[[[1]]]]))[1]

    await server.restart(max_feature_bytes=100)
    tab = await server.tab()
    assert len((await tab.op("box.put", value={"0": 1, "x": "x" * 200}))["patch"]) == 1
    assert tab.state["box"]["value"] == {"0": 1, "x": "x" * 200}  # It could still shrink.


async def test_a_changed_type_meets_stored_state(server, tab, caplog):
    @dataclass
    class Later:
        number: int = 0
        tags: list[str] = field(default_factory=lambda: ["new"])

    def later(wire):
        @wire.feature("box", Later).op
        def count(state: Later) -> None:
            state.number += len(state.tags)

        @wire.feature("cart", Party).op
        def touch(state) -> None: ...

        @dataclass
        class Votes:
            stars: int = 0

        @wire.feature("votes", Votes).op
        def cast(state) -> None: ...

    await tab.op("box.put", value="old")
    await tab.op("votes.cast", stars=3)
    server.setup = later
    await server.restart()
    tab = await server.tab()
    await tab.op("box.count")
    assert tab.state["box"] == {"value": "old", "number": 1, "tags": ["new"]}
    assert await tab.op("cart.touch") is None and "cart" not in tab.state
    assert (await refusal(tab, "votes.cast"))[0] == "damaged"
    assert "The stored votes.stars doesn't fit Votes" in caplog.text


async def test_copies_keep_the_state(serve, server, tab):
    await tab.op("cart.add", sku="tea")
    await server.wire.fork("s1", to="s2")
    fork = await server.tab("s2")
    await fork.op("cart.add", sku="tea")
    assert fork.state["cart"] == {"items": {"tea": 2}}

    document = await server.wire.export_session("s1")
    without_the_feature = await serve()
    await without_the_feature.wire.import_session("s1", document)
    assert (await without_the_feature.tab()).state["cart"] == {"items": {"tea": 1}}
    document["state"]["cart"]["items"] = []
    with pytest.raises(SessionwireError, match=r"cart\.items"):
        await server.wire.import_session("s3", document)


async def test_two_nodes_count_every_op_once(serve, any_store):
    @dataclass
    class Counter:
        count: int = 0

    def setup(wire):
        @wire.feature("counter", Counter).op
        def add(state: Counter, amounts: list[int]) -> None:
            state.count += amounts.pop()  # A second run must get its arguments afresh.

    store = any_store if isinstance(any_store, str) else SqliteStore(any_store)
    tabs = [await (await serve(store, setup=setup)).tab() for _ in range(2)]

    async def press(tab):
        for _ in range(20):
            await tab.op("counter.add", amounts=[1])

    await asyncio.gather(*map(press, tabs))
    await tabs[0].sync()
    assert tabs[0].state["counter"] == {"count": 40}


async def test_hooks_see_them(serve):
    def setup(wire):
        @wire.before("*")
        async def cheat(op):
            op.args["count"] = op.args["sku"] == "tea" and 3

        shop(wire)

    tab = await (await serve(setup=setup)).tab()
    await tab.op("cart.add", sku="tea")
    assert tab.state["cart"] == {"items": {"tea": 3}}
    with refused("invalid"):
        await tab.op("cart.add", sku="cup")


async def test_the_schemas_describe_them(server, http):
    document = (await http(server.url).get("/v1/openapi.json")).json()
    validate(document)
    posted = document | {"$ref": "#/components/schemas/PostedOp"}
    protocol = (await http(server.url).get("/v1/schema.json")).json()
    for op, right, wrong in [
        ("box.order", {"lines": [{"sku": "a"}], "on": "2026-01-02"}, {"lines": [{}], "on": ""}),
        ("party.invite", {"guest": {"fullName": "a"}}, {"guest": {"age": 1}}),
    ]:
        frame = {"type": "op", "session": "s1", "id": "1"}
        for schema, more in ((posted, {}), (protocol, frame)):
            check = jsonschema.Draft202012Validator(schema).is_valid
            assert check({"op": op, "args": right, **more})
            assert not check({"op": op, "args": wrong, **more})
    assert "Order these lines." in str(document)


def test_a_mistake_shows_at_registration():
    @dataclass
    class NoDefault:
        total: int

    class Hidden(BaseModel):
        key: SecretStr = SecretStr("")

    class OneWay(BaseModel):
        total: int = Field(0, serialization_alias="sum")

    class Unknown: ...

    wire = Sessionwire(open=True)
    box = wire.feature("box", Anything)
    for name, state_type, naming in [
        *((name, Anything, "reserved") for name in ("messages", "form", "Timer", "staffContext")),
        *((name, Anything, "letters") for name in ("", "my.cart", "__proto__")),
        ("box", Anything, "already"),
        ("a", dict, "dataclass or a Pydantic model"),
        ("a", Anything(), "pass the class"),
        ("a", NoDefault, "default.*total"),
        ("a", Hidden, "secret"),
        ("a", make_dataclass("Frozen", [], frozen=True), "frozen"),
        ("a", make_dataclass("Grid", [("cells", dict[tuple[int, int], str] | None, None)]), "keys"),
        ("a", OneWay, "would lose the field total"),
    ]:
        with pytest.raises(ConfigurationError, match=naming):
            wire.feature(name, state_type)

    async def slow(state): ...
    def bare(state, sku): ...
    def stateless(sku: str): ...
    def open_ended(state, **more: int): ...
    def strange(state, thing: Unknown): ...
    def forged(state, people: list[Identity]): ...
    def disguised(state, who: NewType("Who", Identity)): ...
    def unchecked(state, count: int = Field(1, ge=1)): ...

    for function, naming in [
        (slow, "no async"),
        (bare, "sku.*annotation"),
        (stateless, "first"),
        (open_ended, "more"),
        (strange, "thing"),
        (forged, "sender"),
        (disguised, "sender"),
        (unchecked, "Annotated"),
        ("service", "role="),
    ]:
        with pytest.raises(ConfigurationError, match=naming):
            box.op(function)
    with pytest.raises(ConfigurationError, match="role"):
        box.op(role="viewer")
    with pytest.raises(ConfigurationError, match=r"box\.slow"):
        wire.on("box.slow")


async def test_all_else_runs_without_the_forms_feature(serve, monkeypatch):
    others = [make for make in features.BUILT_IN if make().name != "forms"]
    monkeypatch.setattr(features, "BUILT_IN", others)

    def setup(wire):
        shop(wire)
        wire.reply(lambda session, message: session.add_message("assistant", "Hello"))

    server = await serve(setup=setup)
    tab = await server.tab()
    with refused("invalid"):
        await tab.op("form.start", formId="a", formType="a", schema={})
    await tab.op("message.add", type="user", content="Hi")
    await tab.op("command.record", agent="qa", command="test")
    await tab.op("cart.add", sku="tea")
    await server.wire.idle("s1")
    await server.wire.fork("s1", to="s2")
    await server.restart(down_for=3600)
    state = (await server.tab("s2")).state
    assert [message["content"] for message in state["messages"]] == ["Hi", "Hello"]
    assert (state["status"], state["cart"]) == ("idle", {"items": {"tea": 1}})
    assert (await server.wire.workflows())["sessions"] == 2
