"""`bindForm`, on a page's own markup."""

import json

from playwright.async_api import expect

from harness.docs import blocks
from harness.page import ADA, control, live, until

# With `held` a list, frames wait in it: a link as slow as the test likes.
SCRIPT = """<script type="module">
import { connect } from "/v1/client/index.js";
import { bindForm } from "/v1/client/forms.js";
import { memoryAdapter } from "/v1/client/storage.js";

class Slow extends WebSocket {
  send(frame) {
    if (window.held) held.push(() => super.send(frame));
    else super.send(frame);
  }
}
window.release = () => (held.forEach((send) => send()), (held = null));
window.session = connect({ token: "%s", WebSocket: Slow, storage: memoryAdapter() }).session("s1");
window.form = session.form("f");
form.start("f", JSON.parse(%s));
window.unbind = bindForm(document.forms[0], form);
</script>"""
TEXT = {"type": "string"}


async def bound(site, html, properties, **schema):
    schema = json.dumps(json.dumps({"properties": properties, **schema}))
    return await live(await site.open(f"<form>{html}</form>" + SCRIPT % (ADA, schema)))


async def stored(page, *path):
    value = await (await live(page)).evaluate("form.fetch().then(JSON.stringify)")
    value = json.loads(value)
    for key in path or ["data"]:
        value = value[key]
    return value


async def caret(page):
    return await page.evaluate("[document.activeElement.name, document.activeElement.selectionEnd]")


async def test_every_kind_of_control_is_typed_by_the_schema_and_shown_in_other_tabs(site):
    typed = {
        "text": ("007", "007", TEXT),
        "tel": ("12", 12, {"type": "integer"}),
        "search": ("1e999", "1e999", {"type": "number"}),
        "number": ("0", 0, {"anyOf": [{"type": "number"}, {"type": "null"}]}),
        "range": ("7", 7, {"type": "integer"}),
        "date": ("2030-01-02", "2030-01-02", TEXT),
        "time": ("09:30", "09:30", TEXT),
        "datetime-local": ("2030-01-02T09:30", "2030-01-02T09:30", TEXT),
        "color": ("#102030", "#102030", TEXT),
    }
    html = "".join(f'<input type="{kind}" name="{kind}">' for kind in typed)
    html += """<textarea name="a.elements"></textarea><input type="checkbox" name="box">
      <input type="checkbox" name="many" value="1"><input type="checkbox" name="many" value="2">
      <input type="radio" name="one" value="true"><input type="radio" name="one" value="false">
      <select name="pick"><option>1<option>2</select><input name="elements">
      <select name="picks" multiple><option>x<option>y<option>z</select>
      <input type="password" name="pin"><input type="file" name="cv"><input name="csrf" value="k">
      <button type="reset">Reset</button>"""
    properties = {kind: schema for kind, (_, _, schema) in typed.items()} | {
        "a": {"properties": {"elements": TEXT}},
        "box": {"type": "boolean"},
        "many": {"type": "array", "items": {"type": "integer"}},
        "one": {"type": "boolean"},
        "pick": {"enum": [1, 2]},
        "picks": {"type": "array"},
        **dict.fromkeys(["pin", "cv", "elements"], TEXT),
    }
    one, two = [await bound(site, html, properties) for _ in range(2)]
    await one.bring_to_front()  # A tab behind another has one frame a second.
    for kind, (text, _, _) in typed.items():
        await control(one, kind).fill(text)
    await control(one, "a.elements").fill("two\nlines")
    await control(one, "pin").fill("1234")
    await control(one, "cv").set_input_files(__file__)
    await control(one, "pick").select_option("2")
    await control(one, "picks").select_option(["x", "z"])
    await control(one, "elements").evaluate(
        "e => { e.value = 'a\\ud83d'; e.dispatchEvent(new Event('input', {bubbles: true})) }"
    )
    for name in ["box", "many", "one"]:
        await control(one, name).last.check()
    assert await stored(one) == {kind: value for kind, (_, value, _) in typed.items()} | {
        "a": {"elements": "two\nlines"},
        "box": True,
        "many": [2],
        "one": False,
        "pick": 2,
        "picks": ["x", "z"],
        "elements": "a\ufffd",
    }
    entries = "[...new FormData(document.forms[0])].filter(([n]) => !/pin|cv/.test(n)).join()"
    await until(two, f"{entries} === {json.dumps(await one.evaluate(entries))}")

    await two.bring_to_front()
    await two.get_by_text("Reset").click()
    await expect(control(one, "text")).to_have_value("")
    await expect(one.locator("input:checked")).to_have_count(0)
    await expect(control(one, "csrf")).to_have_value("k")
    assert await stored(two) == {}


async def test_typing_on_a_slow_link_keeps_the_caret_the_letters_and_a_composition(site):
    html = '<input name="name"><input name="price"><button>Send</button>'
    page = await bound(site, html, {"name": TEXT, "price": {"type": "number"}})
    backend = await site.server.tab()
    name = control(page, "name")
    await name.fill("[]")
    await name.press("ArrowLeft")
    await live(page)
    await page.evaluate("held = []")
    await page.keyboard.type("abc")
    for count, letter in enumerate("def", 4):  # Each echo is three letters behind.
        await page.evaluate(
            """async () => {
              const seq = session.seq;
              while (session.seq === seq) {
                held.shift()?.();
                await new Promise(requestAnimationFrame);
              }
              await new Promise(requestAnimationFrame);
            }"""
        )
        await page.keyboard.type(letter)
        assert await caret(page) == ["name", count + 1]
    await page.evaluate("release()")
    assert await stored(page) == {"name": "[abcdef]"}
    await backend.op("form.set", formId="f", field="name", value=">> [abcdef]")
    await expect(name).to_have_value(">> [abcdef]")
    assert await caret(page) == ["name", 10]

    await name.fill("")
    ime = await page.context.new_cdp_session(page)
    for text in ["に", "にほ"]:
        await ime.send(
            "Input.imeSetComposition", {"text": text, "selectionStart": 1, "selectionEnd": 1}
        )
        await live(page)
        await backend.op("form.set", formId="f", field="name", value="other")
        await until(page, "form.current.data.name === 'other'")
        await page.evaluate("new Promise(requestAnimationFrame)")
        assert await name.input_value() == text
    await page.evaluate("document.forms[0].requestSubmit()")  # As Enter would.
    await ime.send("Input.insertText", {"text": "日本"})
    await control(page, "price").press_sequentially("1.50")
    assert await stored(page) == {"name": "日本", "price": 1.5}
    assert await stored(page, "submission") == {"attempts": 0}
    assert await control(page, "price").input_value() == "1.50"


async def test_a_form_keeps_the_apps_own_presence(site):
    page = await bound(site, '<input name="a">', {"a": TEXT})
    await page.evaluate("session.setPresence({ name: 'Ada' }); document.forms[0].a.focus()")
    own = "Object.values(session.presence)[0]?.data"
    await until(page, f"{own}?.form?.field === 'a'")
    assert await page.evaluate(f"{own}.name") == "Ada"


async def test_two_tabs_errors_presence_and_unbinding(site):
    html = """<input name="a" aria-describedby="hint"><i data-presence-for="a"></i><input name="b">
      <input name="n" type="number"><input name="news" type="checkbox">
      <label><input name="terms" type="checkbox"></label><b data-progress></b>"""
    properties = {
        "a": TEXT | {"minLength": 3, "x-message": "Too short."},
        "b": TEXT | {"x-warn": {"schema": {"minLength": 9}, "message": "Sure?"}},
        "n": {"type": "integer"},
        "news": {"type": "boolean"},
        "terms": {"const": True},
    }
    tabs = one, two = [
        await bound(site, html, properties, required=["n", "terms"]) for _ in range(2)
    ]
    for page in tabs:
        await page.evaluate("held = []")
    await control(one, "b").fill("from one")
    await control(two, "n").fill("0")
    for page, text in zip(tabs, ["1", "2"], strict=True):
        await control(page, "a").fill(text)
    for page in tabs:
        await page.evaluate("release()")
        await live(page)
    assert await stored(two) == {"a": "2", "b": "from one", "n": 0}
    for page in tabs:
        await expect(control(page, "a")).to_have_value("2")
        await expect(control(page, "a")).to_have_accessible_description("Too short.")
        await expect(control(page, "a")).to_have_attribute("aria-invalid", "true")
        await expect(control(page, "b")).to_have_accessible_description("Sure?")
        await expect(page.locator("b")).to_have_text("50%")
    await expect(one.locator("i")).to_have_text("Open in your other tab")
    for name in ["news", "news", "terms", "terms"]:
        await control(two, name).click()
    assert set(await stored(two, "progress", "completedFields")) == {"b", "n", "news"}
    await expect(one.locator("i")).to_be_empty()
    await control(two, "terms").check()
    await expect(one.locator("b")).to_have_text("100%")

    await control(one, "b").fill("x" * 300_000)
    await expect(one.get_by_role("alert")).to_contain_text("wasn't saved")
    await expect(control(one, "b")).to_have_value("from one")

    await one.evaluate("unbind()")
    assert await control(one, "a").evaluate("e => e.outerHTML") == html[:40]
    await expect(one.locator("[data-error-for], [data-warning-for], [novalidate]")).to_have_count(0)
    await control(one, "a").fill("unheard")
    assert (await stored(one))["a"] == "2"


async def test_the_docs_examples(site):
    await site.start(open=True)
    drawn, own = [await site.open(html) for html in blocks("docs/browser-forms.md", "html")]
    await own.bring_to_front()
    await own.get_by_label("Name").fill("Ada")
    await expect(drawn.get_by_label("Name")).to_have_value("Ada")
    await own.get_by_text("Send").click()
    await expect(own.get_by_label("Seats")).to_be_focused()
    await drawn.get_by_label("Seats").fill("2")
    await drawn.keyboard.press("Enter")
    await expect(own.get_by_text("Thank you.")).to_be_visible()
    await expect(own.get_by_label("Name")).not_to_be_editable()


async def test_a_failed_form_goes_back_to_its_first_error(site):
    backend = await (await site.start()).tab()
    html = """<input name="a" data-step="1"><input name="b" data-step="2">
        <input name="c" data-step="3"><button>Go</button></form><input name="elsewhere"><form>"""
    steps = {"x-steps": [["a"], ["b"], ["c"]]}
    page = await bound(site, html, dict.fromkeys("abc", TEXT), **steps)

    async def submit():
        await page.evaluate("form.step(3)")
        await control(page, "c").press("Enter")
        await until(page, "form.current.status === 'submitted'")

    await submit()
    await backend.op("form.fail", formId="f", errors={"c": "Taken", "b": "Full"})
    await expect(page.get_by_text("Full")).to_be_visible()
    await expect(control(page, "b")).to_be_focused()
    assert await stored(page, "progress", "currentStep") == 2

    await submit()
    await control(page, "elsewhere").focus()
    await backend.op("form.fail", formId="f", errors={"a": "Unknown"})
    await expect(control(page, "a")).to_be_visible()
    await expect(control(page, "elsewhere")).to_be_focused()

    await submit()
    url = page.url
    await page.goto("about:blank")
    await backend.op("form.fail", formId="f", errors={"b": "Closed"})
    await page.goto(url)
    await expect(page.get_by_text("Closed")).to_be_visible()  # The stored copy can be older.
    await page.evaluate("form.step(3)")  # It leads there once, and holds nobody there.
    assert await stored(page, "progress", "currentStep") == 3
