"""Colours, formulas and a reader's selection, which each engine handles in its own way."""

from harness.tabs import WATCH
from harness.widget import begin, chat

STRICTEST = """<meta http-equiv="Content-Security-Policy" content="default-src 'self';
  img-src data:; require-trusted-types-for 'script'; trusted-types 'none'">"""
HEBREW = "שלום"
LINE = "return 1" + " + 1" * 60
START = f"\\[\\frac{{a}}{{b}} \\pmb{{x}}\\]\n\n```py\n{LINE}\n```\n\n{HEBREW}\n\nSome **bold words"


async def test_colours_formulas_and_a_selection_in_a_growing_answer(site):
    bot = await (await site.start()).tab()
    tab = await chat(site, before=WATCH + STRICTEST)
    await begin(bot, content=START)
    await tab.shows(".hljs-keyword", "return")
    await tab.until("all('mfrac > *').length === 2")
    above, below = await tab.evaluate("all('mfrac > *').map((e) => e.getBoundingClientRect().top)")
    assert above < below
    await tab.find(".markdown > :dir(rtl)", HEBREW)
    await tab.evaluate("all('pre')[0].scrollLeft = 50")
    await tab.evaluate("""((text) => getSelection().setBaseAndExtent(text, 7, text, 11))(
      all('.markdown > p').at(-1).firstChild)""")
    for token, text in (" grow", "Some **bold words grow"), ("** on", "Some bold words grow on"):
        await bot.op("message.append", messageId="a", text=token)
        await tab.shows(".markdown > p:dir(ltr)", text)
        assert await tab.evaluate("getSelection().toString()") == "bold"
    assert await tab.evaluate("all('pre')[0].scrollLeft") == 50
    await tab.audit()
