"""Two people fill in one form at random, on bad links, and one of them submits it.

The checks read only the pages and what the backend gets. No letter is typed twice, so each can be
followed: Ada's are small, and Bob's are capitals. `FORM_SEEDS=100:200` runs other seeds.
"""

import asyncio
import json
import os
import random
import re
from contextlib import suppress
from itertools import pairwise
from string import ascii_lowercase

import pytest

from harness import make_token
from harness.extra import seeds
from harness.page import ADA, until

SEEDS = range(*map(int, os.environ.get("FORM_SEEDS", "0:3").split(":")))
ACTIONS = 30
LETTERS = ascii_lowercase + "".join(map(chr, [*range(0x430, 0x460), *range(0x561, 0x587)]))

TEXT = {"type": "string"}
EXTRAS = ["glass", "towing", "tyres"]
SCHEMA = {
    "properties": {
        "name": TEXT,
        "city": TEXT | {"default": "#"},
        "pin": TEXT | {"x-sensitive": True},
        "gift": {"type": "boolean"},
        # A row's tag is typed once, and tells the rows apart on the screen.
        "rows": {"type": "array", "items": {"properties": {"tag": TEXT, "note": TEXT}}},
        "extras": {"type": "array", "items": {"enum": EXTRAS}, "uniqueItems": True},
    },
    "required": ["name"],
    "if": {"properties": {"gift": {"const": True}}, "required": ["gift"]},
    "then": {"properties": {"card": TEXT}},
    "x-steps": [["name", "city", "pin", "gift", "card"], ["rows", "extras"]],
}
START = {"name": "#", "gift": True, "rows": [{"tag": tag} for tag in "123"]}

ELEMENT = """<sessionwire-form></sessionwire-form>
<script type="module">
import { connect } from "/v1/client/index.js";
import "/v1/client/forms.js";

window.session = connect({ token: "TOKEN", ...badNetwork }).session("s1");
document.querySelector("sessionwire-form").form = session.form("f");
</script>"""

MARKUP = """<form>
<div data-step="1">
  <input name="name"><input name="city"><input name="pin">
  <input name="gift" type="checkbox"><input name="card">
</div>
<div data-step="2">
  <ol></ol><button type="button" data-action="add" data-field="rows">Add</button>
  <input name="extras" type="checkbox" value="glass">
  <input name="extras" type="checkbox" value="towing">
  <input name="extras" type="checkbox" value="tyres">
</div>
<button type="button" data-action="back">Back</button>
<button type="button" data-action="next">Next</button>
<button data-action="submit">Submit</button>
</form>
<script type="module">
import { connect } from "/v1/client/index.js";
import { bindForm } from "/v1/client/forms.js";

window.session = connect({ token: "TOKEN", ...badNetwork }).session("s1");
const list = document.querySelector("ol");
session.subscribe(({ forms }) => {
  const count = forms.f?.data.rows?.length ?? 0;
  while (list.children.length > count) list.lastChild.remove();
  for (let n = list.children.length; n < count; n++) {
    list.insertAdjacentHTML("beforeend", `<li><input name="rows.${n}.tag">
      <input name="rows.${n}.note">
      <button type="button" data-action="remove" data-field="rows.${n}">Remove</button></li>`);
  }
});
bindForm(document.forms[0], session.form("f"));
</script>"""

# The link is "good", "cut", or holds the frames that go "up", "down" or "up down".
LINK = """<script>
const held = [];
let socket;
function pass(way, frame) {
  if (sessionStorage.link?.includes(way)) held.push([way, frame]);
  else frame();
}
class BadSocket extends WebSocket {
  constructor(url) {
    socket = super(url);
    if (sessionStorage.link === "cut") this.close();
  }
  send(frame) {
    pass("up", () => this.readyState === this.OPEN && super.send(frame));
  }
  set onmessage(listener) {
    super.onmessage = (event) => pass("down", () => listener(event));
  }
}
const badNetwork = { WebSocket: BadSocket, fetch: () => Promise.reject(new Error("cut")) };
function setLink(link) {
  sessionStorage.link = link;
  const frames = held.splice(0);
  if (link === "cut") return socket.close();
  for (const [way, frame] of frames) pass(way, frame);
  dispatchEvent(new Event("online"));
}
</script>"""

# Others' edits come at any moment, so the page notes what each key and click really met.
RECORDER = """<script>
const root = () => document.querySelector("sessionwire-form")?.shadowRoot ?? document;
const all = (selector) => [...root().querySelectorAll(selector)];
const usable = (selector) =>
  all(`form[data-status=open] :is(${selector}):enabled`).filter((one) => one.checkVisibility());
const said = (selector) =>
  all(selector).filter((one) => one.checkVisibility()).map((one) => one.textContent).join("");
const tagged = (name) =>
  name.replace(/\\d+/, (n) => all(`[name="rows.${n}.tag"]`)[0]?.value ?? "");
const fieldOf = ({ name, value, dataset }) =>
  name === "extras" ? `extras.${value}` : tagged(name || dataset.field || "");

function screen() {
  return all("input").flatMap((input) => {
    if (input.type === "checkbox") return input.checked ? [[fieldOf(input), true]] : [];
    if (input.disabled) return [];
    if (input.placeholder && !input.value) return [[fieldOf(input), null]]; // It says "Saved".
    return input.value ? [[fieldOf(input), input.value]] : [];
  });
}

function note(entry) {
  sessionStorage.journal = `${sessionStorage.journal ?? ""}${JSON.stringify(entry)},`;
}
function takeJournal() {
  const entries = JSON.parse(`[${sessionStorage.journal ?? ""} null]`).slice(0, -1);
  sessionStorage.journal = "";
  return entries;
}

let before;
const readBefore = ({ target }) => (before = target.value); // After the form's own listener.
addEventListener("focusin", () => root().addEventListener("beforeinput", readBefore), true);
addEventListener("input", (event) => {
  const [input] = event.composedPath();
  const field = fieldOf(input);
  if (input.type === "checkbox") note({ ticked: field, checked: input.checked });
  else note({ typed: field, key: event.data, before, after: input.value, at: Date.now() });
}, true);

let notices = "";
function readNotices() {
  const now = said("[data-notice-for]");
  if (now && now !== notices) note({ notice: now });
  notices = now;
}
(function everyFrame() {
  readNotices();
  requestAnimationFrame(everyFrame);
})();

function click(selector, chance) {
  readNotices();
  const choices = usable(selector).filter((one) => fieldOf(one) !== "rows.");
  const target = choices[Math.floor(chance * choices.length)];
  if (!target) return null;
  if (target.dataset.action === "remove") note({ removed: fieldOf(target) });
  const shown = screen();
  target.focus();
  target.click();
  return shown;
}

function enter(field, selects) {
  readNotices();
  const input = usable("input").find((one) => fieldOf(one) === field);
  input?.focus();
  input?.setSelectionRange(selects ? 0 : input.value.length, input.value.length);
  return !!input;
}
</script>"""


class Person:
    """A page, and what was done and seen on it."""

    def __init__(self, name, page, keyboard, letters):
        self.name, self.page, self._keyboard = name, page, keyboard
        self._letters = iter(letters)
        self.link = "good"
        self.typed = {}
        """The field that each letter went to."""
        self.given_up = set()
        """Letters that need not last."""
        self.texts = set()
        self.ticks = {}
        self.removed = set()
        self.notices = ""

    async def call(self, function, *args):
        return await self.page.evaluate(f"{function}(...{json.dumps(args)})")

    async def read_journal(self):
        await self.call("readNotices")
        entries = await self.call("takeJournal")
        for entry in entries:
            print(self.name, entry)
            match entry:
                case {"typed": field, "key": key, "before": before, "after": after}:
                    self.typed |= {key: field} if key else {}
                    self.given_up |= set(before) - set(after)
                    self.texts.add((field, after))
                case {"ticked": field, "checked": checked}:
                    self.ticks[field] = checked
                case {"removed": row}:
                    self.removed.add(row)
                case {"notice": text}:
                    self.notices += text
        return [entry for entry in entries if "typed" in entry]

    async def fields(self):
        names = await self.page.evaluate("usable('input:not([type=checkbox])').map(fieldOf)")
        return [name for name in names if not re.search(r"\.tag|\.\.", name)]

    async def press(self):
        """Playwright's own keyboard has keys for ASCII only."""
        key = next(self._letters)
        for event in [{"type": "keyDown", "text": key}, {"type": "keyUp"}]:
            await self._keyboard.send("Input.dispatchKeyEvent", event | {"key": key})

    async def set_link(self, link):
        print(self.name, "link", link)
        self.link = link
        await self.call("setLink", link)

    async def reload(self):
        await self.read_journal()
        # A new page answers only for the edits that it finds unsent. It can't tell them from those
        # of the same person's other tab.
        unsent = await self.page.evaluate("all('[data-pending]').map(fieldOf)")
        for letter, field in self.typed.items():
            if field not in unsent or len(self.page.context.pages) > 1:
                self.given_up.add(letter)
        print(self.name, "reload")
        # A person is slower than the storage, where a read waits for the writes before it.
        await self.page.evaluate(
            "import('/v1/client/storage.js').then((s) => s.indexedDbAdapter().read('-'))"
        )
        await self.page.reload()
        with suppress(TimeoutError):  # With no link and no stored copy, there is no form.
            async with asyncio.timeout(None if self.link == "good" else 0.3):
                await until(self.page, "all('form[data-status]').length")


class Run:
    def __init__(self, seed, backend):
        self.random = random.Random(seed)
        self.backend = backend
        self.people = []

    async def act(self):
        weights = {
            self.write: 7,
            self.write_at_once: 2,
            self.write_behind_a_removal: 2,
            self.erase: 1,
            self.add_row: 3,
            self.remove_row: 2,
            self.tick: 3,
            self.change_step: 2,
            self.change_link: 5,
            Person.reload: 1,
        }
        [action] = self.random.choices(list(weights), list(weights.values()))
        person = self.random.choice(self.people)
        await action(person)
        await person.read_journal()

    async def enter(self, *people):
        fields = await people[0].fields()
        field = self.random.choice(fields or [""])
        return [one for one in people if await one.call("enter", field, self.random.random() < 0.3)]

    async def write(self, person):
        await self.type_words(await self.enter(person))

    async def write_at_once(self, _):
        await self.type_words(await self.enter(*self.people))

    async def write_behind_a_removal(self, person):
        """The keys reach the server after the rows have moved."""
        [other] = [one for one in self.people if one is not person]
        await person.set_link("up")
        await self.write(person)
        await self.remove_row(other)
        await self.settle(other)
        await person.set_link("good")

    async def type_words(self, people):
        """Meanwhile someone may remove a row, or a link may change."""
        turns = people * self.random.randint(2, 3)
        self.random.shuffle(turns)
        for person in turns:
            await person.press()
            other = self.random.choice(self.people)
            if self.random.random() < 0.3:
                await (self.change_link if other in people else self.remove_row)(other)
        for person in people:
            check_unmixed(await person.read_journal())

    async def erase(self, person):
        if await self.enter(person):
            await person.page.keyboard.press("Backspace")

    async def click(self, person, selector):
        return await person.call("click", selector, self.random.random())

    async def add_row(self, person):
        if await self.click(person, "[data-action=add]") is not None:
            await person.press()

    async def remove_row(self, person):
        await self.click(person, "[data-action=remove]")

    async def tick(self, person):
        await self.click(person, "[type=checkbox]")

    async def change_step(self, person):
        await self.click(person, "[data-action=next], [data-action=back]")

    async def change_link(self, person):
        links = ["cut", "cut", "up", "down", "up down"] if person.link == "good" else ["good"] * 3
        await person.set_link(self.random.choice([*links, "cut"]))

    async def settle(self, *people):
        """Restore these links, and wait until their pages show all that the server has."""
        for person in people:
            await person.set_link("good")
        for person in people:
            await until(
                person.page,
                "session.status === 'live' ? !session.unsent : void setLink('good')",
            )
        await self.backend.sync()
        for person in people:
            await until(person.page, f"session.seq >= {self.backend.position['seq']}")
            await person.page.evaluate("new Promise(requestAnimationFrame)")
            await person.read_journal()
        return self.backend.state["forms"]["f"]

    async def submit(self, person):
        """What the screen showed at Submit. Nothing if the person can't get that far."""
        await self.click(person, "[data-action=next]")
        if person.link == "good":
            await self.settle(person)
        print(person.name, "submits")
        return await self.click(person, "[data-action=submit]")


def answers_in(data):
    """A form's data, as `screen()` lists it."""
    answers = [[key, data.get(key)] for key in ["name", "city", "pin", "gift", "card"]]
    answers += [[f"extras.{extra}", True] for extra in data.get("extras", [])]
    for row in data.get("rows", []):
        answers += [[f"rows.{row.get('tag', '')}.{key}", row.get(key)] for key in ["tag", "note"]]
    return [[field, value] for field, value in answers if value]


def check_same(shown, data):
    """A page that was reloaded offline shows only that a sensitive answer is saved."""
    expected = answers_in(data)
    filled = [[field, value or dict(expected).get(field)] for field, value in shown]
    assert dict(filled) == dict(expected)
    assert [one for one in filled if "rows" in one[0]] == [
        one for one in expected if "rows" in one[0]
    ]


def check_unmixed(keys):
    """Each key of a word goes on from the one before, whatever came from elsewhere between."""
    for last, key in pairwise(keys):
        assert key["typed"] == last["typed"], "The typing moved to another field."
        if key["at"] - last["at"] < 2000:  # After a pause one has read what is there.
            assert key["after"] == last["after"] + key["key"], "Two texts were mixed."


def check_nothing_lost(person, other, data):
    answers = dict(answers_in(data))
    offered = "".join(re.findall("“(.*?)”", person.notices))
    for letter, field in person.typed.items():
        places = [place for place, text in answers.items() if text is not True and letter in text]
        assert places in ([], [field]), f"{letter} was typed in {field}."
        is_accounted_for = bool(
            places
            or letter in person.given_up
            or letter in offered
            or field.rpartition(".")[0] in person.removed
            or (field == "card" and not data.get("gift"))
            or (field == "pin" and "Enter it again" in person.notices)
        )
        assert is_accounted_for, f"{person.name} lost {letter} from {field} without a word."
    was_refused = "couldn't be saved" in person.notices
    for box, checked in person.ticks.items():
        assert box in other.ticks or (box in answers) == checked or was_refused, f"{box} was lost."
    for row in person.removed:
        assert f"{row}.tag" not in answers or was_refused, f"{row} is back."


def check_no_false_alarm(notices, data):
    typed = {text for _, text in answers_in(data)} - {"#"}
    assert not typed & set(re.findall("“(.*?)”", notices))


def check_all_meant(people, data):
    """Each text is one that somebody had before them, and no row went that nobody removed."""
    start = answers_in(START | {"city": "#"})
    texts = {*map(tuple, start), *(text for person in people for text in person.texts)}
    answers = answers_in(data)
    assert all((field, text) in texts for field, text in answers if text is not True), answers
    removed = {f"{row}.tag" for person in people for row in person.removed}
    assert all(tag in answers or tag[0] in removed for tag in start if "rows" in tag[0])


@pytest.mark.parametrize("seed", seeds(*SEEDS))
async def test_the_backend_gets_the_screen_and_no_edit_is_lost_in_silence(site, chromium, seed):
    backend = await (await site.start()).tab()
    await backend.op("form.start", formId="f", formType="f", schema=SCHEMA, data=START)
    run = Run(seed, backend)
    await backend.op("form.step", formId="f", step=run.random.choice([1, 2, 2]))
    kinds = [(ELEMENT, MARKUP), (MARKUP, MARKUP), (ELEMENT, ELEMENT)][seed % 3]
    shares_storage = seed % 2
    uncaught = []

    async with await chromium.new_context() as elsewhere:
        elsewhere.on("weberror", lambda event: uncaught.append(event.error))
        token = ADA if shares_storage else make_token("bob", "user")
        first = await site.open(LINK + RECORDER + kinds[0].replace("TOKEN", ADA))
        site.browser = site.browser if shares_storage else elsewhere
        second = await site.open(LINK + RECORDER + kinds[1].replace("TOKEN", token))
        for name, page, letters in [("Ada", first, LETTERS), ("Bob", second, LETTERS.upper())]:
            keyboard = await page.context.new_cdp_session(page)
            run.people.append(Person(name, page, keyboard, letters))
        await run.settle(*run.people)

        for _ in range(ACTIONS):
            await run.act()
        sender, other = run.random.sample(run.people, 2)
        if run.random.random() < 0.4:
            await run.settle(sender, other)
        await run.change_link(sender)
        shown = await run.submit(sender)
        await run.settle(run.random.choice(run.people))
        form = await run.settle(sender, other)

        if form["status"] == "open":
            if shown is not None:
                assert await sender.call("said", "[data-error-for], [data-notice-for]")
            # The person puts it right, and then it goes through.
            if "name" not in answers_in(form["data"])[0]:
                await run.click(sender, "[data-action=back]")
                await sender.call("enter", "name", False)
                await sender.press()
            await run.settle(sender, other)
            shown = await run.submit(sender)
            form = await run.settle(sender, other)

        assert form["status"] == "submitted"
        check_same(shown, form["data"])
        for person in run.people:
            check_same(await person.call("screen"), form["data"])
            check_no_false_alarm(await person.call("said", "[data-notice-for]"), form["data"])
        check_nothing_lost(sender, other, form["data"])
        check_nothing_lost(other, sender, form["data"])
        check_all_meant(run.people, form["data"])
    assert not uncaught
