"""A registered Pydantic model validates its form, so the handler can parse what is submitted."""

import json
import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal
from uuid import UUID, uuid4

import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    EmailStr,
    Field,
    HttpUrl,
    NaiveDatetime,
    SecretStr,
    StringConstraints,
    create_model,
    field_validator,
    model_validator,
)

from sessionwire.server import ConfigurationError

UNCLEAR = "Check this answer."
SENSITIVE = Field(json_schema_extra={"x-sensitive": True})


class Form:
    def __init__(self, server, tab):
        self.server, self.tab = server, tab

    async def start(self, model, **data):
        self.server.wire.register_form("t", model)
        await self.do("start", formType="t", data=data)

    async def do(self, verb, **args):
        return await self.tab.op(f"form.{verb}", formId="f", **args)

    async def set(self, field, value):
        await self.do("set", field=field, value=value)
        return self["validation"]["errors"]

    async def submit(self):
        await self.do("submit")
        assert (self["status"] == "open") == bool(self["validation"]["errors"])
        return self["validation"]["errors"]

    def __getitem__(self, key):
        return self.tab.state["forms"]["f"][key]


@pytest.fixture
def f(server, ada):
    return Form(server, ada)


def one_field(annotation, **config):
    return create_model("One", a=(annotation, ...), __config__=ConfigDict(**config))


def refusing(bad, message):
    def check(value):
        if value == bad:
            raise ValueError(message(value))
        return value

    return AfterValidator(check)


class Size(Enum):
    SMALL = "s"


Price = Annotated[Decimal, Field(gt=0, max_digits=6, decimal_places=2)]
Free = Annotated[str, refusing("taken", lambda name: f"{name} is not free.")]
Stripped = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2, pattern="^a+$")]
FORMAT = "Enter this in the expected format."


@pytest.mark.parametrize(
    ("annotation", "bad", "message", "good"),
    [
        (EmailStr, "ada@gmail", "Enter an email address.", "ada@gmail.com"),
        (Price, "-5", "Enter more than 0.", "1200.50"),
        (Price, -5, "Enter more than 0.", 5),
        (Price | None, "1.234", "Enter at most 2 decimal places.", "1.23"),
        (Price, "12k", "Enter a number.", "12"),
        (HttpUrl, "ftp://example.org", "Enter a full web address.", "https://example.org"),
        (
            AwareDatetime,
            "2030-01-01T10:00",
            "Enter a time with its time zone.",
            "2030-01-01T10:00:00+01:00",
        ),
        (
            Annotated[date, Field(gt=date(2020, 1, 1))],
            "2019-01-01",
            "Choose later than 2020-01-01.",
            "2021-01-01",
        ),
        (UUID, "7", "Enter a UUID.", "0" * 32),
        (timedelta, "long", "Enter a duration.", "01:30:00"),
        (Annotated[str, Field(pattern=r"^(?!admin)")], "admin", FORMAT, "ada"),
        (Annotated[str, Field(pattern=r"^\w+$")], "a b", FORMAT, "Köln"),
        (Annotated[str, Field(pattern=re.compile("^a", re.I))], "b", FORMAT, "A"),
        (
            Annotated[Decimal, AfterValidator(abs), Field(gt=Decimal("1.5"))],
            "1",
            "Enter more than 1.5.",
            "2",
        ),
        (Stripped, "b", FORMAT, " aa "),
        (Free, "taken", "taken is not free.", "ada"),
        (int | Free, "taken", "taken is not free.", 3),
        (Annotated[str, AfterValidator(int)], "x", UNCLEAR, "3"),
        (Annotated[str, AfterValidator(lambda text: int(text))], "x", UNCLEAR, "3"),
        (Annotated[str, refusing("x", lambda _: "y" * 999)], "x", "y" * 299 + "…", "z"),
        (
            Annotated[Price, Field(json_schema_extra={"x-message": "Name a price."})],
            "0",
            "Name a price.",
            "1",
        ),
    ],
)
async def test_the_models_error_is_at_the_field(f, annotation, bad, message, good):
    model = one_field(annotation, regex_engine="python-re")
    await f.start(model)
    assert await f.set("a", bad) == {"a": message}
    assert f["progress"]["completedFields"] == []
    assert await f.submit() == {"a": message}
    assert await f.set("a", good) == {}
    assert await f.submit() == {}
    assert model(**f["data"])


class Card(BaseModel):
    kind: Literal["card"] = "card"
    card: str
    holder: Free = Field(alias="holder.name")


class Bank(BaseModel):
    kind: Literal["bank"]
    bank: str

    @model_validator(mode="after")
    def is_open(self):
        if self.bank == "shut":
            raise ValueError("That bank has shut.")
        return self


CARD = {"kind": "card", "card": "1", "holder.name": "taken"}
Payment = Annotated[Card | Bank, Field(discriminator="kind")]


@pytest.mark.parametrize(
    ("annotation", "value", "field"),
    [
        (Payment, CARD, r"a.holder\.name"),
        (Payment, {"kind": "bank", "bank": "shut"}, "a"),
        (Bank | Card | None, CARD, r"a.holder\.name"),
        (Payment | int, CARD, r"a.holder\.name"),
        (list[Payment], [CARD | {"holder.name": "Ada"}, CARD], r"a.1.holder\.name"),
        (list[Free], ["ada", "", "taken"], "a.2"),
        (set[Free], ["taken"], "a.0"),
        (tuple[int, Free], [1, "taken"], "a.1"),
        (dict[int, Free], {"7": "taken"}, "a.7"),
        (dict[Free, int], {"taken": 1}, "a.taken"),
    ],
)
async def test_an_error_finds_its_field(f, annotation, value, field):
    await f.start(one_field(annotation), a=value)
    assert list(await f.submit()) == [field]


async def test_every_kind_of_alias_names_its_field(f):
    class Named(BaseModel, loc_by_alias=False, validate_by_name=True):
        first: Free = Field(alias="firstName")
        last: Free = Field(validation_alias=AliasChoices("surname", "lastName"))
        city: Free = Field(validation_alias=AliasPath("address", "city"))

    fields = ["firstName", "surname", "city"]
    await f.start(Named, **dict.fromkeys(fields, "taken"))
    assert list(await f.submit()) == fields
    with pytest.raises(ConfigurationError, match="AliasPath"):
        await f.start(one_field(Annotated[str, Field(validation_alias=AliasPath("b", 0))]))


async def test_errors_across_fields_come_and_go_also_in_a_copy(server, f):
    class Trip(BaseModel):
        start: int
        end: int
        guests: int

        @field_validator("end")
        @classmethod
        def is_later(cls, end, info):
            if end <= info.data.get("start", 0):
                raise ValueError("End after the start.")
            return end

        @model_validator(mode="after")
        def has_room(self):
            assert self.guests < self.end, "Too many guests."
            return self

    await f.start(Trip, start=5)
    assert await f.set("end", 3) == {"end": "End after the start."}
    await server.wire.fork("s1", to="copy")
    for form in (f, Form(server, await server.tab("copy"))):
        assert await form.set("start", 1) == {}
        assert await form.set("guests", 9) == {"": "Too many guests."}
        assert await form.set("end", 10) == {}


class Signup(BaseModel):
    name: Free
    password: SecretStr
    again: SecretStr

    @field_validator("password")
    @classmethod
    def is_strong(cls, password):
        text = password.get_secret_value()
        if text == "password":
            raise ValueError("That one is too common.")
        if len(text) < (least := 6):
            raise ValueError(f"Use {least} characters.")
        if text.isalpha():
            raise ValueError(f"{text[:4].upper()}… has no digit.")
        return password

    @field_validator("again")
    @classmethod
    def is_same(cls, again, info):
        if again != info.data["password"]:
            raise ValueError(f"Type {info.data['password'].get_secret_value()} again.")
        return again


async def test_a_message_never_reveals_a_secret(f):
    await f.start(Signup)
    assert await f.set("password", "password") == {"password": "That one is too common."}
    assert await f.set("password", "ses") == {"password": "Use 6 characters."}
    assert await f.set("password", "sesame") == {"password": UNCLEAR}
    await f.set("password", "sesame1")
    assert await f.set("again", "sesame") == {"again": UNCLEAR}
    assert (await f.set("name", "taken"))["name"] == "taken is not free."
    assert "sesa" not in json.dumps(f.tab.events).lower()


async def test_a_message_never_reveals_a_sensitive_value(server, f):
    pin = Annotated[int, refusing(1234, lambda pin: f"{pin} is easy."), SENSITIVE]
    await f.start(one_field(pin))
    assert await f.set("a", 1234) == {"a": UNCLEAR}
    await server.clock.advance(hours=1)
    await f.tab.sync()
    assert (f["data"], f["validation"]["errors"]) == ({}, {})


async def test_a_crash_does_not_hide_the_error_that_caused_it(f):
    await f.start(Signup, name="Ada", password="password", again="password")
    assert await f.submit() == {"password": "That one is too common."}


async def test_a_crash_keeps_the_edit_and_stops_the_submit(f, caplog):
    await f.start(one_field(Annotated[str, AfterValidator(lambda key: {"known": 1}[key])]))
    value = "sesame"
    assert (await f.set("a", value), f["data"]) == ({}, {"a": value})
    assert "went wrong" in (await f.submit())[""]
    assert caplog.text.count("KeyError") == 1 and value not in caplog.text
    caplog.clear()
    assert await f.set("a", "known") == {}


async def test_a_validator_cannot_change_the_draft(f):
    class Greedy(BaseModel):
        tags: list[str]

        @model_validator(mode="before")
        @classmethod
        def add(cls, data):
            data.get("tags", []).append("mine")
            return data

    await f.start(Greedy, tags=["a"])
    assert (await f.submit(), f["data"]) == ({}, {"tags": ["a"]})


async def test_a_strict_model_takes_what_json_can_say(f):
    class Strict(BaseModel, strict=True):
        day: date
        at: NaiveDatetime
        price: Price
        size: Size
        pair: tuple[int, int]
        bank: Bank

    data = {"day": "2030-01-01", "at": "2030-01-01T10:00:00", "size": "s", "pair": [1, 2]}
    await f.start(Strict, **data, price="0", bank={"kind": "bank", "bank": "b"})
    assert f["schema"]["properties"]["at"]["x-local"] is True
    assert await f.submit() == {"price": "Enter more than 0."}
    await f.set("price", "1.50")
    assert await f.submit() == {}
    assert Strict.model_validate(f["data"], strict=False)
    assert Strict.model_validate_json(json.dumps(f["data"]))


async def test_the_defaults_that_are_shown_are_those_that_the_handler_gets(f):
    class Address(BaseModel):
        zip_code: str = Field(validation_alias="zip")

    class Order(BaseModel):
        to: Address = Field(default_factory=lambda: Address(zip="9"))
        tags: list[str] = Field(default_factory=lambda: ["new"])
        count: int = Field(default_factory=lambda: 2)
        price: Decimal = Decimal("1.50")
        id: UUID = Field(default_factory=uuid4)
        day: date = Field(default_factory=date.today)
        year: int = Field(default_factory=lambda: datetime.now().year)
        token: SecretStr = SecretStr("sesame")
        most: float = float("inf")

    await f.start(Order)
    assert f["data"] == {"to": {"zip": "9"}, "tags": ["new"], "count": 2, "price": "1.50"}
    await f.do("remove", field="tags.0")
    assert await f.submit() == {}
    order = Order(**f["data"])
    assert (order.tags, order.token.get_secret_value()) == ([], "sesame")


async def test_a_draft_from_before_a_deploy_is_validated_by_the_new_model(server, f):
    await f.start(one_field(str), a="taken")
    server.wire.register_form("t", create_model("Two", a=(str, ...), b=(int, ...)))
    assert list(await f.submit()) == [""]
    await f.start(one_field(Free))
    assert await f.submit() == {"a": "taken is not free."}
