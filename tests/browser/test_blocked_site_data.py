"""A guest whose browser keeps nothing for the site."""

import html

import pytest
from playwright.async_api import expect

ELEMENTS = """<script type="module" src="/v1/client/widget.js"></script>
<script type="module" src="/v1/client/forms.js"></script>
<sessionwire-chat guest></sessionwire-chat>
<script type="module">
  import { connect } from "/v1/client/index.js";
  import { guestToken } from "/v1/client/guest.js";

  const wire = connect({ token: guestToken("/") });
  await wire.profile();
  const session = `${wire.sub}:form`;
  await wire.session(session).form("f").start("t", { properties: { city: { type: "string" } } });
  window.form = wire.session(session).form("f");
  document.body.insertAdjacentHTML(
    "beforeend", `<sessionwire-form guest session="${session}" form-id="f"></sessionwire-form>`);
</script>"""
THROWING = """<script>
const get = () => { throw new DOMException("Access is denied.", "SecurityError"); };
for (const name of ["localStorage", "sessionStorage", "indexedDB", "BroadcastChannel"])
  Object.defineProperty(window, name, { get });
Object.defineProperty(navigator, "locks", { get });
</script>"""
SANDBOXED = (
    '<iframe sandbox="allow-scripts allow-forms" width="800" height="900" '
    f'srcdoc="{html.escape(ELEMENTS)}"></iframe>'
)


@pytest.mark.parametrize("page", [SANDBOXED, THROWING + ELEMENTS], ids=["sandboxed", "throwing"])
async def test_a_guest_has_a_chat_and_a_form_and_is_told_that_nothing_is_kept(site, page):
    await site.start(guests=True, origins="*")
    frame = (await site.open(page)).frames[-1]
    await frame.get_by_label("City").fill("Rome")
    await frame.get_by_label("City").blur()
    await frame.wait_for_function("form.current.data.city === 'Rome'", polling=10)

    chat = frame.locator("sessionwire-chat")
    await chat.locator("[part~=input]").fill("Hello")
    await chat.locator("[part~=input]").press("Enter")
    await expect(chat.locator("[part~=bubble]")).to_have_text(["Hello"])
    await expect(chat.get_by_text("keep unsent messages").first).to_be_visible()
