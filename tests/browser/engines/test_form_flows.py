"""The form element and `bindForm`, from the first key to the submit."""

from selenium.webdriver import Keys

from harness.docs import blocks
from harness.page import ADA
from harness.tabs import WATCH

STRICT = """<meta http-equiv="Content-Security-Policy" content="default-src 'self' %s;
  img-src data:; require-trusted-types-for 'script'">"""
DRIVER = {"title": "Driver", "type": "object", "properties": {"name": {"type": "string"}}}
QUOTE = {
    "title": "Your quote",
    "properties": {
        "email": {"type": "string", "format": "email"},
        "cover": {"enum": ["Basic", "Full"]},
        "garage": {"type": "boolean"},
        "drivers": {"type": "array", "items": DRIVER},
        "notes": {"type": "string"},
    },
    "required": ["email", "cover"],
}
EMAIL, NAMES, NOTES = "[name=email]", "[name^=drivers]", "[name=notes]"
FORM = "document.querySelector('sessionwire-form').form"


async def test_the_form_element(site, network):
    backend = await site.server.tab()
    await backend.op("form.start", formId="f", formType="f", schema=QUOTE)
    html = f"""{WATCH}{STRICT % f"{network.url} {network.url.replace('http', 'ws')}"}
    <script type="module" src="/v1/client/forms.js"></script><main><h1>Insurance</h1>
    <sessionwire-form url="{network.url}" session="s1" form-id="f" token="{ADA}"></sessionwire-form>
    </main>"""
    two, one = await site.open(html), await site.open(html)

    await one.type(EMAIL, "ada@")
    await one.click("Submit")
    await one.find(f"{EMAIL}[aria-invalid=true]:focus")
    await one.find("[part=error]:not(:empty)")
    await one.audit()
    await one.type(EMAIL, Keys.END, "example.com")
    await one.click("Full", "input")
    await one.click("Garage", "input")
    for name in "Ann", "Bo", "Zoë":
        await one.click("Add to Drivers")
        await one.type(f"{NAMES}:focus", name)
    await one.click("Remove Driver 2")
    await one.shows(NAMES, "Ann", "Zoë")
    await one.reload()
    for tab in one, two:
        await tab.shows(f"{EMAIL}, {NAMES}", "ada@example.com", "Ann", "Zoë")
    await two.audit()
    await two.close()

    network.refusing = True
    await network.cut()
    await one.type(NOTES, "Written offline")
    await one.reload()
    await one.shows(NOTES, "Written offline")
    await one.click("Submit")
    await one.until("all('[part~=status]').some((node) => text(node).includes('queued'))")
    network.refusing = False
    await one.until(f"(dispatchEvent(new Event('online')), !{FORM}.session.unsent)")
    await backend.sync()
    assert backend.state["forms"]["f"]["status"] == "submitted"
    assert backend.state["forms"]["f"]["data"] == {
        "email": "ada@example.com",
        "cover": "Full",
        "garage": True,
        "drivers": [{"name": "Ann"}, {"name": "Zoë"}],
        "notes": "Written offline",
    }
    await backend.op("form.complete", formId="f")
    await one.shows("form, [part~=status]", "Thank you. All done.")


async def test_the_documented_markup_with_bind_form(site, network):
    markup = blocks("docs/browser-forms.md", "html", "Your own markup")[0]
    markup = markup.replace('url: "/"', f'url: "{network.url}", token: "{ADA}"')
    html = f"{WATCH}<main><h1>Contact</h1>{markup}</main>"
    one = await site.open(html)
    await one.find("form[data-status=open]")
    await one.type("[name=name]", "Ada")
    await one.type("[name=seats]", "many", Keys.RETURN)
    await one.shows("[data-error-for=seats]", "Enter a whole number.")
    await one.audit()
    await one.type("[name=seats]", Keys.END, Keys.BACKSPACE * 4, "1,200")
    two = await site.open(html)
    await two.shows("input", "Ada", "1200")

    network.refusing = True
    await network.cut()
    await two.type("[name=name]", Keys.END, " Lovelace")
    await two.reload()
    await two.shows("[name=name]", "Ada Lovelace")
    network.refusing = False
    await two.until("(dispatchEvent(new Event('online')), !all('[data-pending]').length)")
    await two.click("Send")
    await one.until("(dispatchEvent(new Event('online')), all('p', 'Thank you.').length)")
    await one.shows("[name=name]", "Ada Lovelace")
    form = (await site.server.tab()).state["forms"]["lead"]
    assert (form["status"], form["data"]) == ("submitted", {"name": "Ada Lovelace", "seats": 1200})


async def test_a_browser_without_light_dark_gets_the_light_colours(site):
    older = "<script>CSS.supports = (_, value) => !value.includes('light-dark')</script>"
    tab = await site.open(f"""{WATCH}{older}<sessionwire-form></sessionwire-form>
    <sessionwire-chat></sessionwire-chat>
    <script type="module">import "/v1/client/forms.js"; import "/v1/client/widget.js"</script>""")
    for name in "form", "chat":
        sheets = f"document.querySelector('sessionwire-{name}').shadowRoot?.adoptedStyleSheets"
        css = await tab.until(
            f"{sheets}.flatMap((s) => [...s.cssRules].map((r) => r.cssText)).join()"
        )
        assert "var(--sw-background, #fff)" in css
        assert "light-dark" not in css
