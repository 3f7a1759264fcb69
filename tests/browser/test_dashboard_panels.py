"""The dashboard's tabs beside the conversation: all can be read, except what is sensitive."""

from playwright.async_api import expect

from harness import Tab


async def test_long_completed_and_lately_marked_forms(serve, browser):
    server = await serve(open=True, form_ttl="1s")
    write = Tab(await server.peer(), "s1").op
    fields = {f"f{n}": {"type": "string"} for n in range(201)}
    schema = {"type": "object", "properties": fields}
    marked = {"type": "object", "properties": fields | {"f0": fields["f0"] | {"x-sensitive": True}}}
    data = dict.fromkeys(fields, "x") | {"f0": "HUSH", "f200": "y" * 19_999 + "🍵 the end"}
    for id in "old", *map(str, range(20)), "sent":
        big = id in ("old", "sent")
        await write("form.start", formId=id, formType="t", schema=schema, data=data if big else {})
        await write("form.submit" if id == "sent" else "form.complete", formId=id)
    await server.clock.advance(2)
    for id in "old", "sent":
        await write("form.start", formId=id, formType="t", schema=marked)
    await server.clock.advance(2)

    tab = await browser.new_page()
    await tab.goto(f"{server.url}/admin#session=s1&tab=forms")
    cards = tab.locator(".card")
    await expect(cards).to_have_count(21)
    await tab.get_by_role("button", name="Older forms").click()
    await expect(cards.last).to_contain_text("oldtcompleted")
    await expect(tab.get_by_role("button", name="Older forms")).to_be_hidden()
    await cards.first.get_by_text("1 more field").click()
    await cards.first.get_by_text("8 more characters").click()
    assert (await cards.first.inner_text()).strip().endswith("the end")
    assert "HUSH" not in await tab.content()
    await write("session.clear")
    await expect(tab.get_by_text("No forms.")).to_be_visible()
