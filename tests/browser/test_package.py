"""The npm package as `npm pack` makes it, in a project that has installed it."""

import gzip
import json
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from harness.docs import ROOT, blocks
from sessionwire.features import chat, forms, workflows

FOLDER = Path("browser")
TOOLS = ROOT / "node_modules" / ".bin"
MANIFEST = json.loads((ROOT / FOLDER / "package.json").read_text())

ENTRIES = {
    "sessionwire": "connect",
    "sessionwire/widget": "registerComponent",
    "sessionwire/forms": "bindForm",
    "sessionwire/react": "useSession",
    "sessionwire/storage": "hybridAdapter",
    "sessionwire/guest": "guestToken",
}
IMPORTS = "".join(f'import {{ {name} }} from "{entry}";\n' for entry, name in ENTRIES.items())

# Each @ts-expect-error fails the compilation if a type has decayed to `any`.
CONSUMER = """
import type { Message, Session } from "sessionwire";

const wire = connect({ url: "/sync", token: guestToken("/sync"), storage: hybridAdapter() });
const session = wire.session("s1");
export const id: string = await session.addMessage("user", "Hi");
export const messages: Message[] = useSession(session, (state) => state.messages);
session.on("message-added", (event) => event.seq.toFixed());
session.on("ready", ({ resumed }) => resumed satisfies boolean);
bindForm(document.createElement("form"), session.form("lead"));
registerComponent("note", ({ message }) => new Text(message.id));

interface Shop { cart?: { items: Record<string, number> } }
const shop = wire.session<Shop>("s2");
shop.op("cart.add", { sku: "tea" }, { predict: (state) => { state.cart ??= { items: {} }; } });
shop.on("cart.add", (event) => event.seq.toFixed());
export const tins: number | undefined = useSession(shop, (state) => state.cart?.items.tea);
export const plain: Session = shop;
bindForm(document.createElement("form"), shop.form("lead"));

// @ts-expect-error
shop.op("cart.add", {}, { predict: (state) => { state.cart = 1; } });
// @ts-expect-error
useSession(shop).cart?.itmes;
// @ts-expect-error
session.state.mesages;
// @ts-expect-error
connect({ url: 1 });
// @ts-expect-error
session.addMessage("robot", "Hi");
// @ts-expect-error
wire.on("nothing", () => {});
// @ts-expect-error
bindForm(document.createElement("form"), "lead");
// @ts-expect-error
registerComponent("note", () => 1);
"""

# Each verb with no more than it needs.
VERBS = """
session.stop(); session.clear(); session.markRead(); session.undoCommand(); session.history();
session.op("cart.empty"); session.query("history"); session.recentContext(); session.assign(null);
session.addNote("n"); session.appendText("m", "t"); session.endMessage("m");
session.resumeMessage("m"); session.cancelMessage("m"); session.removeMessage("m");
session.retryMessage("m"); session.switchMessage("m", 1); session.updateMessage("m");
session.respond("m", "p", true); session.respond("m", "p", false, { reason: "No" });
session.react("m", "up"); session.update({ title: null }); session.updateContext({});
session.updatePreferences({}); session.activateAgent("a"); session.recordCommand("a", "c");
session.schedule("timer-a", { after: 1 }); session.unschedule("timer-a"); session.greeting("a");
const lead = session.form("lead");
lead.start("lead"); lead.set("a", 1); lead.insert("a", {}); lead.choose("a", 1); lead.remove("a.0");
lead.step(2); lead.reset(); lead.keep(); lead.submit(); lead.complete(); lead.fail(); lead.fetch();
const card = session.component("c");
card.register("card"); card.update(); card.interact("click");
wire.sessions(); wire.workflows(); wire.close(); wire.on("error", (error) => error.code.length);

session.setPart("m", { id: "p", type: "map", zoom: 3 });
session.addMessage("assistant", "", {
  parts: [{ id: "a", type: "text", text: "Hi" }, { id: "b", type: "map", zoom: 3 }],
});
session.addMessage("assistant", "", { parts: messages[0].parts });
const part = messages[0].parts![0];
if (part.type === "file") part.url satisfies string;
session.on("message-ended", ({ data }) => data.messageIds satisfies string[]);
session.on("timer-nudge", ({ data }) => data.anything);
session.on("*", ({ name }) => name.length);
session.on("status", (status) => (status = session.status));

const chat = document.querySelector("sessionwire-chat")!;
chat.token = async () => "token";
chat.texts = { placeholder: "Write" };
chat.addEventListener("toggle", ({ detail }) => detail.open satisfies boolean);
chat.addEventListener("click", (event) => event.clientX);
const drawn = document.createElement("sessionwire-form");
drawn.form = lead;
drawn.addEventListener("sessionwire-error", ({ detail }) => detail.code);
document.body.append(chat, drawn);
"""
MISTAKES = """
part.txet;
if (part.type === "text") part.url;
part.type === "txet";
part.type === "tool" && part.state === "awating";
session.setPart("m", { id: "p", type: "text", txet: "Hi" });
session.addMessage("user", "", { parts: [{ id: "p", type: "file", url: "/a" }] });
session.on("mesage-added", () => {});
session.on("message.add", () => {});
session.on("message-added", ({ data }) => data.mesageId);
session.on("unsent", (count) => count.length);
session.stop({ expcet: [] });
session.respond("m", "p");
chat.tokn = "token";
chat.texts = { plaecholder: "Write" };
chat.addEventListener("sessionchange", ({ detail }) => detail.sesion);
drawn.form = "lead";
"""
JSX = """
import "sessionwire/forms";
import "sessionwire/widget";

<sessionwire-chat url="/sync" launcher key="a" onsessionchange={(e) => e.detail.session.length} />;
<sessionwire-form session="s1" form-type="lead" schema={schema} style={{ margin: 0 }} />;
"""
JSX_MISTAKES = """
<sessionwire-chat sesion="s1" />;
<sessionwire-form schema="lead" />;
useChat(null).mesages;
useChat(null).send(1);
useForm("lead");
"""


def refused(lines):
    return "".join(f"// @ts-expect-error\n{line}\n" for line in lines.strip().splitlines())


def known_events():
    """A line that compiles only if the types have exactly the events of the server's features."""
    others = ["session-scrubbed", "session-timeout", "job-failed", "feature-hidden", "hidden"]
    names = [
        *others,
        *(name for each in (chat, forms, workflows) for name in each.feature().events),
    ]
    events = json.dumps(dict.fromkeys(names, 0))
    return f'({events}) satisfies Record<keyof import("sessionwire").EventData, 0>;\n'


def run(*command, cwd, input=None):
    done = subprocess.run(command, cwd=cwd, input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """It sees the package and what that declares, and no other. Packing is done on a copy."""
    checkout, project = tmp_path_factory.mktemp("checkout"), tmp_path_factory.mktemp("project")
    shutil.copytree(ROOT / FOLDER, checkout / FOLDER, ignore=shutil.ignore_patterns("types"))
    shutil.copy(ROOT / "tsconfig.json", checkout)
    (checkout / "node_modules").symlink_to(ROOT / "node_modules")
    pack, install = blocks("docs/browser.md", "sh")[0].splitlines()
    before = set((checkout / FOLDER).rglob("*"))
    run(*pack.split("&&")[1].split(), "--offline", "--pack-destination", project, cwd=checkout)
    assert set((checkout / FOLDER).rglob("*")) == before

    (project / "package.json").write_text("{}")
    tarball = project / install.rpartition("/")[2]
    run("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", tarball, cwd=project)
    (project / "node_modules/react").symlink_to(ROOT / "node_modules/react")  # An optional peer.
    return project


def bundle(project, source):
    return run(TOOLS / "esbuild", "--bundle", "--minify", "--format=esm", cwd=project, input=source)


def test_the_manifest_agrees_with_the_repository():
    pins = json.loads((ROOT / "package.json").read_text())["devDependencies"]
    python = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert MANIFEST["dependencies"] == {name: pins[name] for name in MANIFEST["dependencies"]}
    assert (MANIFEST["version"], MANIFEST["license"]) == (python["version"], python["license"])
    assert {f"sessionwire{entry[1:]}" for entry in MANIFEST["exports"]} == {
        *ENTRIES,
        "sessionwire/package.json",
    }


def test_the_package_works_in_node_typescript_and_a_bundler(project):
    package = project / "node_modules" / "sessionwire"
    assert (package / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert not (package / "vendor").exists()

    script = IMPORTS + f"console.log({', '.join(f'typeof {name}' for name in ENTRIES.values())});"
    printed = run("node", "--input-type=module", cwd=project, input=script)
    assert printed.split() == ["function"] * len(ENTRIES)

    (project / "app.mts").write_text(
        IMPORTS + CONSUMER + VERBS + refused(MISTAKES) + known_events()
    )
    options = ["--strict", "--noEmit", "--target", "es2022", "--module", "nodenext"]
    run(TOOLS / "tsc", *options, "app.mts", cwd=project)

    # Only now does the project get React's types, which no other needs.
    (project / "node_modules/@types").mkdir()
    (project / "node_modules/@types/react").symlink_to(ROOT / "node_modules/@types/react")
    (project / "own.mts").write_text(blocks("docs/browser.md", "ts")[0])
    page = blocks("docs/browser.md", "tsx")[0] + JSX + refused(JSX_MISTAKES)
    (project / "page.tsx").write_text(page)
    bundler = [*options[:-1], "preserve", "--jsx", "react-jsx"]
    run(TOOLS / "tsc", *bundler, "own.mts", "page.tsx", cwd=project)

    core = bundle(project, 'export * from "sessionwire";')
    assert len(gzip.compress(core.encode())) < 17_500
    # An import with no names must still define its element.
    for entry, element in ("widget", "sessionwire-chat"), ("forms", "sessionwire-form"):
        assert f'customElements.define("{element}"' in bundle(
            project, f'import "sessionwire/{entry}";'
        )

    # The highlighter and the typesetter are chunks of their own.
    (project / "app.js").write_text('import "sessionwire/widget";')
    split = ["--bundle", "--minify", "--format=esm", "--splitting", "--outdir=out"]
    run(TOOLS / "esbuild", "app.js", *split, cwd=project)
    app = (project / "out" / "app.js").read_text()
    for library, mark in ("highlight", "registerLanguage"), ("temml", "ParseError"):
        (chunk,) = project.glob(f"out/{library}*.js")
        assert mark in chunk.read_text()
        assert mark not in app
        assert f'import("./{chunk.name}")' in app
