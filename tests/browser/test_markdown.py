"""How the chat widget shows an answer's Markdown."""
# ruff: noqa: RUF001 (Other scripts are the subject.)

import asyncio
import itertools
import random
import re

from playwright.async_api import expect

from harness.browser import load_axe
from harness.page import eventually
from harness.widget import CHAT, FRAMES, begin, chat, part, shows, soon

STRICTEST = """<meta http-equiv="Content-Security-Policy" content="default-src 'self';
  img-src data:; require-trusted-types-for 'script'; trusted-types 'none'">"""

# Inline markup as tags, a link with its address, and a formula with its source.
OUTLINE = """all => all.map(function outline(node) {
  if (node.nodeType === Node.TEXT_NODE) return node.data === "\\n" ? "" : node.data;
  if (node.dataset.formula) return `<f>${node.dataset.formula}</f>`;
  const [tag, inner] = [node.localName, [...node.childNodes].map(outline).join("")];
  if (tag === "br") return "⏎";
  if (tag === "a") return `<a ${decodeURI(node.href)}>${inner}</a>`;
  if (node.matches("ol > li")) return `(${node.value} ${inner})`;
  if (tag === "li") return `(${getComputedStyle(node).listStyleType} ${inner})`;
  if (tag === "td") return `[${inner}]`;
  return /^(strong|em|del|code)$/.test(tag) ? `<${tag}>${inner}</${tag}>` : inner;
})"""

AS_WRITTEN = [
    "3~5일 그리고 7~9일, ~5 or ~6",
    "2*3*4, a*b*c, (a+b)*(c+d)*2 and x**2 + y**2",
    "snake_case_name, __init__.py, obj.__class__ and __name__",
    "src/**/test/*.js, **/*.py, (*.md, *.txt) and COUNT(*) or COUNT(*)",
    r"C:\Users\_me\.config\*.txt, C:\Program Files\.x and \\host\share\_a, %APPDATA%\.npm",
    "$5 and $10, $5-$10, US$5 or US$6, 5$ or 6$, $5/$6, $5 (or 4$)",
    "$HOME/$USER, ${a}/${b}, $(a)$(b), cheap ($$) or dear ($$$), $$ for lunch and $$ for tea",
    "价格是$5，折后是4$。",
    "Use <br> or <b>this</b>, vector<std::string> and handlers[0](event)",
    "[^1]: Smith",
    "[Note]: important",
    "[Website]: example.com",
    r"\d+\.\d+, ^\w*\.\w*$ and \$\d{2}",
    "f(**kwargs, **more) and 2 ** 3",
    "AT&T &nothing; &constructor;",
]
MARKED_UP = {
    "~~gone~~ and これは~~「古い」~~です": "<del>gone</del> and これは<del>「古い」</del>です",
    "**注意：**これは**「重要」**です": (
        "<strong>注意：</strong>これは<strong>「重要」</strong>です"
    ),
    '**50%**입니다 **"인용"**은': '<strong>50%</strong>입니다 <strong>"인용"</strong>은',
    "*斜体。*文，**中文**a，**甲（*乙*）**丙": (
        "<em>斜体。</em>文，<strong>中文</strong>a，<strong>甲（<em>乙</em>）</strong>丙"
    ),
    "**Note:**text, __b__ _i_": ("<strong>Note:</strong>text, <strong>b</strong> <em>i</em>"),
    r"**C:\Temp\** and C:\\a \*b\*": r"<strong>C:\Temp\</strong> and C:\a *b*",
    "&copy; &amp;amp; &#38;lt; &#x1F600; `&amp;`": "© &amp; &lt; 😀 <code>&amp;</code>",
    "[a](http://a.test/?b&amp;c)": "<a http://a.test/?b&c>a</a>",
    "见https://a.test/b。好": "见<a https://a.test/b>https://a.test/b</a>。好",
    "https://a.test에서": "<a https://a.test/>https://a.test</a>에서",
    "（https://a.test/東京）": "（<a https://a.test/東京>https://a.test/東京</a>）",
    "ada_l@a.test": "<a mailto:ada_l@a.test>ada_l@a.test</a>",
    "|h|\n|-|\n|a<br>b<BR/>c<br />**d</br>e**<i>`<br>`|": (
        "h[a⏎b⏎c⏎<strong>d⏎e</strong><i><code><br></code>]"
    ),
    "|h|i|\n|-|-|\n|$|x|$|`a || b`|\n|$5|6$|": "hi[<f>$|x|$</f>][<code>a || b</code>][$5][6$]",
    r"\(x^2\), $a_1*b$ and *$c*d$*, $n$th": (
        r"<f>\(x^2\)</f>, <f>$a_1*b$</f> and <em><f>$c*d$</f></em>, <f>$n$</f>th"
    ),
    r"$5 buys $2x$, 设$x$为 $ \pi $": r"$5 buys <f>$2x$</f>, 设<f>$x$</f>为 <f>$ \pi $</f>",
    r"\[1\] \$x\$ `$x$` \[a+b\] $$c$$": r"[1] $x$ <code>$x$</code> <f>\[a+b\]</f> <f>$$c$$</f>",
    "So\n$$\na\n=\n\n- b\n$$\nends": "So<f>$$\na\n=\n\n- b\n$$</f>ends",
    "1. So\n   \\[\n   a\n   + b\n   \\]": "(1 So<f>\\[\na\n+ b\n\\]</f>)",
    "\\begin{align}a\\\\b\\end{align}": "<f>\\begin{align}a\\\\b\\end{align}</f>",
    "*f*(x) **A**(1) **2*3*4**": "<em>f</em>(x) <strong>A</strong>(1) <strong>2*3*4</strong>",
    "|h|\n|-|\n|http://a.test<br>b|": "h[<a http://a.test/>http://a.test</a>⏎b]",
    r"\(10 cm\)": r"<f>\(10 cm\)</f>",
    "```math\nx\n```": "<f>x</f>",
    r"Cut \(x^2": r"Cut \(x^2",
    "|h|i|\n|-|-|\n|string | null|The name|\n|cmd|ls | grep x|\n| a|b | c |\n|d|e|f|": (
        "hi[string | null][The name][cmd][ls | grep x][a|b][c][d][e|f]"
    ),
    "Sources:\n\n[1]: https://a.test/r": "Sources:[1]: <a https://a.test/r>https://a.test/r</a>",
    "[a][B]\n\n[b]: tel:1\n[b]: tel:2": "<a tel:1>a</a>[b]: tel:2",
    "So[1][2]\n\n[1]: tel:1\n[2]: tel:2": "So<a tel:1>[1]</a><a tel:2>[2]</a>[1]: tel:1[2]: tel:2",
    "[a](sandbox:/b.csv) [](tel:1)": "a (sandbox:/b.csv) <a tel:1>tel:1</a>",
    "```sh title=a.sh\nb\n```": "sh title=a.sh<code>b</code>",
    "1. a\n  - b\n    - c\n\n  - d\n1. e\n\nf": "(1 a(circle b(square c))(circle d))(2 e)f",
    "2024. a\n1999. b": "(2024 a)(1999 b)",
    "- [x] a\n- b": "(none ☑ a)(disc b)",
    r"**Price: **$5, **Tax: ** 1, **\d+**": (
        r"<strong>Price: </strong>$5, <strong>Tax: </strong> 1, <strong>\d+</strong>"
    ),
    "这是*重点*内容": "这是<em>重点</em>内容",
}


async def answer(bot, *texts):
    parts = [{"id": str(id), "type": "text", "text": text} for id, text in enumerate(texts)]
    await bot.op("message.add", type="assistant", content="", parts=parts)


async def test_answers_read_as_written(site):
    bot, tab = await (await site.start()).tab(), await chat(site)
    cases = {text: text for text in AS_WRITTEN} | MARKED_UP
    await answer(bot, *cases)
    await expect(part(tab, "text")).to_have_count(len(cases))
    shown = await part(tab, "text").evaluate_all(OUTLINE)
    assert dict(zip(cases, shown, strict=True)) == cases


async def test_each_block_runs_its_own_way_and_has_room_for_its_marker(site):
    bot, tab = await (await site.start()).tab(), await chat(site)
    await answer(
        bot,
        "English\n\nשלום עולם\n\n# مرحبا\n\nReact היא ספרייה\n\n`code` שלום\n\none\nשתיים\n\n"
        "> ציטוט\n\n- אחד\n- two\n- שלוש\n\n|שם|גיל|\n|-|-|\n|Ada|3|\n\n999. a\n1000. b",
    )
    await bot.op("message.add", type="user", content="A long line in English\nשלום")
    await expect(part(tab, "text")).to_have_count(2)
    blocks = tab.locator(".markdown > *, .markdown .line, .markdown ul > li")
    found = await blocks.evaluate_all("all => all.map((e) => getComputedStyle(e).direction[0])")
    assert "".join(found) == "lrrrr" + "llr" + "r" + "rrlr" + "r" + "l"
    await expect(tab.locator("blockquote")).to_have_css("border-right-width", "3px")
    await expect(tab.locator("ul > li").first).to_have_css("margin-right", "22.5px")
    assert await tab.locator("ol > li").last.evaluate("""item => {
      const pen = document.createElement("canvas").getContext("2d");
      pen.font = getComputedStyle(item).font;
      return item.offsetLeft - item.parentNode.offsetLeft >= pen.measureText("1000. ").width;
    }""")
    assert await part(tab, "text").last.evaluate("""text => {
      const range = new Range();
      range.setStart(text.firstChild, text.textContent.length - 4);
      range.setEnd(text.firstChild, text.textContent.length);
      return text.getBoundingClientRect().right - range.getBoundingClientRect().right < 1;
    }""")


SELECT = """(element, text) => {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (!walker.nextNode().data.includes(text));
  const [node, at] = [walker.currentNode, walker.currentNode.data.indexOf(text)];
  getSelection().setBaseAndExtent(node, at, node, at + text.length);
}"""
SELECTED = "getSelection().toString()"


async def test_tokens_colours_and_the_end_leave_selection_scroll_and_focus_alone(site):
    bot, tab = await (await site.start()).tab(), await chat(site)
    held = asyncio.Queue()
    await tab.route("**/@highlightjs/**", lambda route: held.put_nowait(route))
    text = part(tab, "text")

    async def append(token, until):
        await bot.op("message.append", messageId="a", text=token)
        await expect(text).to_contain_text(until)

    await begin(bot, content="Some **bold [link](/a) and words")
    await tab.get_by_role("link").focus()
    await text.evaluate(SELECT, "and wo")
    for token, until in (" grow", "grow"), ("** on\n\nNext\n\nThird\n\n", "Third"):
        await append(token, until)
        assert await tab.evaluate(SELECTED) == "and wo"
        await expect(tab.get_by_role("link")).to_be_focused()

    wide = "w" * 300
    await append(f"|a|\n|-|\n|{wide}|\n\n1. Run\n   ```js\n   const {wide} = 1;", "= 1;")
    scrollers = tab.locator("table, pre")
    await scrollers.evaluate_all("all => all.map((e) => (e.scrollLeft = 99, e.tabIndex = -1))")
    await tab.locator("pre").focus()
    await text.evaluate(SELECT, "nst ww")

    async def nothing_moved():
        assert await tab.evaluate(SELECTED) == "nst ww"
        places = await scrollers.evaluate_all("all => all.map((e) => [e.scrollLeft, e.tabIndex])")
        assert places == [[99, -1]] * 2
        await expect(tab.locator("pre")).to_be_focused()

    await append("\n   let b", "let b")
    await nothing_moved()
    await (await soon(held)).continue_()
    await expect(tab.locator(".hljs-keyword")).to_have_text(["const", "let"])
    await nothing_moved()
    await append(";\n   ``", "``")
    await append("`\n\n2. Loose [ref]\n\n[ref]: /b\n\nEnd\n\nof\n\nit", "End")
    await nothing_moved()
    await bot.op("message.end", messageId="a")
    await expect(tab.get_by_role("link", name="ref")).to_be_visible()
    await nothing_moved()


async def test_a_token_costs_the_same_late_in_a_long_answer(site):
    tab = await chat(site)
    # Nodes made per token stand for the work, whatever the machine's load.
    costs = await tab.evaluate(r"""async () => {
      const { Markdown } = await import("/v1/client/chat/markdown.js");
      const create = document.createElement.bind(document);
      performance.now = () => 0;
      let made = 0;
      document.createElement = (tag) => (made++, create(tag));
      return ["Some **words**.\n\n", "- an *item*\n", "|a|b|\n|-|-|\n"].map((piece) => {
        const markdown = new Markdown({});
        return [400, 1000].map((start) => {
          markdown.update(piece.repeat(start), true);
          made = 0;
          for (let n = 1; n <= 150; n++) markdown.update(piece.repeat(start + n), true);
          return made;
        });
      });
    }""")
    assert all(0 < late < early * 1.5 for early, late in costs), costs


async def test_any_answer_in_any_tokens_ends_as_if_it_came_whole(site):
    rng = random.Random(1)
    blocks = [*AS_WRITTEN, *MARKED_UP, "- a", "  - שלום", "1. b", "> c", "---", "# d", "```", "$$"]
    answers = [
        "".join(rng.choice(blocks) + rng.choice(["\n", "\n\n", " "]) for _ in range(8))
        for _ in range(30)
    ]
    cuts = [sorted(rng.sample(range(len(text)), len(text) // 6)) for text in answers]
    tab = await chat(site)
    differing = await tab.evaluate(
        """async ([answers, cuts]) => {
          const { Markdown } = await import("/v1/client/chat/markdown.js");
          performance.now = () => 0;
          return answers.filter((text, i) => {
            const [streamed, whole] = [0, 1].map(() => new Markdown({ t: String }));
            for (const cut of cuts[i]) streamed.update(text.slice(0, cut), true);
            for (const each of [streamed, whole]) each.update(text, false);
            for (const each of [streamed, whole]) each.element.normalize();
            return !streamed.element.isEqualNode(whole.element);
          });
        }""",
        [answers, cuts],
    )
    assert differing == []


# Each W becomes a word of its own.
STARTS = [*[""] * 6, "# ", "> ", ">> ", "- ", "  - ", "- [ ] ", "1. ", "    ", "\t", "```", "|"]
LINES = ["", "", "|W|W|\n|-|-|", "W\n:-", "```", "~~~W W", "$$", "===", "---", "[W]: /W 'W'"]
LINES += ["[a]: /W (W)", "[a]: x:W", "[1]: http://a.test/W", "[^W]: W", "```math W"]
PIECES = ["W", "W", "|", " | ", "\\", "*", "**", "_", "~~", "`", "$", "[", "]", "(", ")", "<W W>"]
PIECES += ['[W](/W "W")', "[W](x:W)", "[](/W)", "[W](<> 'W')", "[W][a]", "![W][a]", "[1]", "&W;"]
PIECES += ["![W](/W 'W')", "[![W](//a.test/W 'W')](/W)", "![[W](/W)](x:W)", "<!-- W -->", "$W % W$"]


async def test_every_word_of_any_answer_reaches_the_page(site):
    rng, numbers = random.Random(1), itertools.count()

    def line():
        pieces = rng.choice(["", " "]).join(rng.choices(PIECES, k=rng.randint(1, 6)))
        return rng.choice(STARTS) + rng.choice([pieces, rng.choice(LINES)])

    shapes = ["\n".join(line() for _ in range(8)) for _ in range(500)]
    answers = [re.sub("W", lambda _: f"w{next(numbers)}w", shape) for shape in shapes]
    tab = await chat(site)
    lost = await tab.evaluate(
        r"""async (answers) => {
          const { Markdown } = await import("/v1/client/chat/markdown.js");
          performance.now = () => 0;
          return answers.flatMap((text) => {
            const markdown = new Markdown({ t: String });
            markdown.update(text, false);
            const { element } = markdown;
            const shown = element.textContent + [...element.querySelectorAll("*")].map((each) =>
              ["href", "src", "alt", "title"].map((name) => each.getAttribute(name)));
            const missing = text.match(/w\d+w/g)?.filter((word) => !shown.includes(word));
            return missing?.length ? [[text, missing]] : [];
          });
        }""",
        answers,
    )
    assert lost == []


CODE = 'def f(x: int):  # Why\n    return f"<b>{x}" + str(1)'
UNTYPESET = [
    r"$\frac{1$",
    r"$\href{javascript:x}{y}$",
    r"$\includegraphics{/x.png}$",
    r"$\style{position:fixed}{x}$",
    r"$\def\a#1{#1#1}\a{\a{\a{x}}}$",
    r"$\begin{alignat}{999999999}x\end{alignat}$",
    "$" + r"\cancelto{0}{" * 20 + "x" + "}" * 20 + "$",
    "$" + r"\sqrt{" * 99 + "x" + "}" * 99 + "$",
]


async def test_colours_and_formulas_load_when_needed_under_the_strictest_policy(site):
    bot = await (await site.start()).tab()
    requested, complaints = [], []
    site.browser.on("request", lambda request: requested.append(request.url))
    site.browser.on("console", lambda message: complaints.append(message.text))
    tab = await chat(site, before=STRICTEST)
    await answer(bot, "**Hi** &copy; $5\n\n```\nplain\n```")
    await expect(tab.locator(".markdown strong")).to_have_text("Hi")
    assert not [url for url in requested if re.search("temml|highlight", url)]

    odd = r"$$\pmb{x} \ref{a} \color{white} \boxed{y} \label{b} \tag{1}$$"
    slow = f"```js\nlet a;\n{'a' * 100_000}\n```"
    await answer(bot, f"```py\n{CODE}\n```", r"So \(\frac{a}{b}\) holds.", odd, slow, *UNTYPESET)
    await expect(tab.locator(".hljs-keyword")).to_have_text(["def", "return", "let"])
    await expect(tab.locator("math")).to_have_count(2)
    await expect(tab.locator("[part=formula]:not(:has(math))")).to_have_text(UNTYPESET)
    await expect(tab.locator("math").locator("a, [href], [id], [style*=color]")).to_have_count(0)
    assert not complaints

    await site.browser.grant_permissions(["clipboard-read", "clipboard-write"])
    await tab.get_by_label("Copy code").nth(1).click()
    await eventually(tab, "navigator.clipboard.readText()", CODE.__eq__)
    line = tab.locator(".markdown p", has_text="holds")
    await line.select_text()
    await tab.keyboard.press("Control+C")
    copied = await eventually(tab, "navigator.clipboard.readText()", CODE.__ne__)
    assert copied.strip() == r"So \(\frac{a}{b}\) holds."

    await load_axe(tab)
    await tab.locator(".hljs-keyword").first.scroll_into_view_if_needed()
    for scheme in "light", "dark":
        await tab.emulate_media(color_scheme=scheme)
        audit = "axe.run({runOnly: ['color-contrast', 'scrollable-region-focusable']})"
        assert (await tab.evaluate(audit))["violations"] == []

    rows = {
        r"$$a = 5% b \\ c = d$$": ["a=5%b", "c=d"],
        r"$$a &= b \\ &= c \tag{1}$$": ["a=b", "=c(1)"],
        r"$$\begin{matrix}a \\ b\end{matrix}$$": ["a", "b"],
    }
    await answer(bot, *rows)
    lines = part(tab, "message").last.locator("mtr")
    await expect(lines).to_have_text([line for each in rows.values() for line in each])


async def test_the_source_shows_until_a_library_can_be_loaded(site):
    bot, tab = await (await site.start()).tab(), await chat(site)
    await tab.route("**/temml/*", lambda route: route.abort())
    async with tab.expect_event("requestfailed"):
        await answer(bot, r"So \(x^2\) holds")
    await tab.evaluate(FRAMES)
    await shows([r"So \(x^2\) holds"], tab)
    await part(tab, "text").evaluate(SELECT, "hold")
    await tab.unroute("**/temml/*")
    await tab.evaluate("dispatchEvent(new Event('online'))")
    await expect(tab.locator("msup")).to_be_visible()
    assert await tab.evaluate(SELECTED) == "hold"


async def test_markup_is_text_and_remote_images_wait_for_permission(site):
    server = await site.start()
    remote = f"http://localhost:{server.port}"  # The same server, by another origin.
    requested = []
    site.browser.on("request", lambda request: requested.append(request.url))
    markup = [
        f'<img src="{remote}/html" onerror="window.ran = 1">',
        f"<style>* {{ background: url({remote}/css) }}</style>",
        f'<code><svg><image href="{remote}/svg"/></svg><script>window.ran = 1</script>',
    ]
    links = (
        "[a](javascript:window.ran=1) [b](JaVa&#115;cript:x) <javascript:x> [c](data:text/html,x)"
    )
    images = f"![shown]({remote}/md) [![d]({remote}/linked)](/) ![e][ref]\n\n[ref]: {remote}/ref"
    parts = [
        {"id": "__proto__", "type": "file", "url": f"{remote}/file", "mediaType": "image/png"},
        {"id": "js", "type": "file", "url": " javascript:window.ran=1", "mediaType": "image/png"},
        {"id": "own", "type": "__proto__"},
        {"id": "t", "type": "tool", "name": markup[0], "state": "__proto__", "input": markup[0]},
    ]
    costly = [
        {"id": "deep", "type": "text", "text": ">" * 9000 + " deep"},
        {"id": "slow", "type": "text", "text": "**a* " * 20_000},
        {"id": "blank", "type": "text", "text": "a" + " " * 100_000 + "b"},
    ]
    bot, tab = await server.tab(), await chat(site)
    text = "\n\n".join([*markup, links, images])
    await bot.op("message.add", type="assistant", messageId="__proto__", content=text, parts=parts)
    await bot.op("message.add", type="user", content=text)
    await expect(part(tab, "message")).to_have_count(2)
    for each in markup:
        await expect(part(tab, "text").first).to_contain_text(each)
    await expect(part(tab, "bubble").locator("img, style, script, image")).to_have_count(0)
    await bot.op("message.add", type="assistant", messageId="costly", content="", parts=costly)
    await expect(part(tab, "message").last.locator("p.plain")).to_have_count(3)
    await bot.op("message.remove", messageId="costly")
    await expect(part(tab, "message")).to_have_count(2)
    addresses = await tab.locator("a").evaluate_all("links => links.map((a) => a.href)")
    assert {f"{remote}/md", f"{remote}/ref", f"{remote}/file"} <= set(addresses)
    assert all(address.startswith("http://") for address in addresses)
    assert await tab.evaluate("window.ran") is None

    await tab.evaluate(f"{CHAT}.setAttribute('remote-images', 'http://localhost:1')")
    await expect(tab.get_by_role("link", name="shown")).to_have_text("shown")
    assert not [url for url in requested if url.startswith(remote)]
    await tab.evaluate(f"{CHAT}.setAttribute('remote-images', '{remote}')")
    await expect(tab.locator("img")).to_have_count(4)


async def test_streamed_markdown_ends_as_if_it_came_whole_and_leaves_its_start_alone(site):
    server = await site.start()
    bot, tab = await server.tab(), await chat(site)
    text = (
        "# Title\r\n\r\nOne **bold**\nline\n\nUnder\n===\n\n1. a\n\n2. b\n   - [x] c\n\n10. d\n\n"
        "```js\nlet a;\n\n\nlet b;\n```\n> q\nlazy\n\n"
        "|a|b|\n|-|-:|\n|1|2|\n\n    in\n\n    dent\n\n"
        "$$\na\n\n+ b\n\n+ c\n$$\n\n$x$ End"
    )
    await begin(bot, content="Start\n\nand\n\nmore\n\n")
    start = await tab.get_by_text("Start").element_handle()
    for at in range(0, len(text), 4):
        await bot.op("message.append", messageId="a", text=text[at : at + 4])
        await tab.evaluate("new Promise(requestAnimationFrame)")
    await bot.op("message.append", messageId="a", text="\n\n```\n" + "long\n" * 1000)
    block = await part(tab, "code").nth(2).element_handle()
    await bot.op("message.append", messageId="a", text="last")
    await expect(part(tab, "code").last).to_contain_text("last")
    assert await tab.evaluate("nodes => nodes.every((node) => node.isConnected)", [start, block])
    await bot.op("message.end", messageId="a")
    await bot.op("message.add", type="assistant", content=bot.state["messages"][0]["content"])
    await expect(part(tab, "text")).to_have_count(2)
    await expect(tab.locator("math")).to_have_count(4)
    await expect(tab.locator(".hljs-keyword")).to_have_count(4)
    streamed, whole = await part(tab, "text").evaluate_all("all => all.map((e) => e.innerHTML)")
    assert streamed == whole


async def test_a_screen_reader_hears_answers_without_their_markup(site):
    bot = await (await site.start()).tab()
    await bot.op("message.add", type="system", content="Welcome")
    tab = await chat(site)
    await shows(["Welcome"], tab)
    answer = (
        "# Tea\n**Hot** & [fresh](https://example.com)\n![a cup](/cup.png) `<b>`\n\n"
        "- one\n- two\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n```py\n2 * 3\n```"
    )
    too_blank = f"*a*{' ' * 1000}b"
    for type, content, heard in [
        ("assistant", answer, "Assistant: Tea Hot & fresh a cup <b> one two a b 1 2 2 * 3"),
        ("assistant", too_blank, "Assistant: *a* b"),
        ("user", "**as typed**", "Visitor: **as typed**"),
    ]:
        await bot.op("message.add", type=type, content=content)
        await expect(tab.locator("[aria-live=polite] p").last).to_have_text(heard)
