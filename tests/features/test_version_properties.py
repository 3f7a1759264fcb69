"""Random conversations against a tree in which each message holds its other versions."""

import itertools
from dataclasses import dataclass, field
from random import Random

import pytest

from harness import refused

STATE_MESSAGES = 6


@dataclass(eq=False)
class Node:
    order: int
    type: str
    content: str
    asked: "Node | None" = None
    status: str = "done"
    version: int = 1
    others: dict[int, tuple[str, list["Node"]]] = field(default_factory=dict)
    """By number: the content, and what followed."""

    @property
    def id(self):
        return f"m{self.order}"

    def shown(self):
        return self.id, self.content, self.status, self.version, len(self.others) + 1


class Tree:
    def __init__(self):
        self.line = []

    def followers(self, node):
        def stays(other):
            return other.type == "system" or other.asked in self.line[: self.line.index(node)]

        return [other for other in self.line if other.order > node.order and not stays(other)]

    def turn_to(self, node, version, content=None):
        followers = self.followers(node)
        for other in followers:
            other.status = "cancelled" if other.status == "streaming" else other.status
        node.others[node.version] = node.content, followers
        node.content, back = node.others.pop(version, (content, []))
        node.version = version
        kept = [other for other in self.line if other not in followers]
        self.line = sorted(kept + back, key=lambda other: other.order)


def everything(line):
    for node in line:
        yield node
        for _, followers in node.others.values():
            yield from everything(followers)


def shown(messages):
    return [
        (m["id"], m["content"], m["status"], m.get("version", 1), m.get("versions", 1))
        for m in messages
    ]


@pytest.mark.parametrize("seed", range(1))
async def test_the_server_agrees_with_a_tree(serve, any_store, seed):
    on_postgres = str(any_store).startswith("postgres")
    random, tree, numbers = Random(2 * seed + on_postgres), Tree(), itertools.count()
    server = await serve(any_store, state_messages=STATE_MESSAGES, max_event_bytes=4000)
    tab = await server.tab()
    answerable = []

    def text():
        return f"{next(numbers)} " + "x" * random.choice([0, 0, 900])

    async def add(type, asked=None, streaming=False):
        node = Node(next(numbers), type, text(), asked, "streaming" if streaming else "done")
        args = {"content": node.content, "replyTo": asked and asked.id, "streaming": streaming}
        await tab.op("message.add", type=type, messageId=node.id, **args)
        tree.line.append(node)
        return node

    for _ in range(120):
        held = {message["id"] for message in tab.state["messages"]}
        questions = [node for node in tree.line if node.type == "user" and node.id in held]
        versioned = [node for node in questions if node.others]
        answerable = [node for node in answerable if node in tree.line]
        weights = {"ask": 6, "answer": 7, "notice": 1, "retry": 7, "switch": 9, "remove": 1}
        weights |= {"clear": 0.1, "restart": 0.4, "copy": 0.8, "wait": 1}
        match random.choices(list(weights), list(weights.values()))[0]:
            case "ask":
                answerable.append(await add("user"))
            case "answer" if answerable:
                await add("assistant", random.choice(answerable[-3:]), random.random() < 0.15)
            case "notice":
                await add("system")
            case "retry" if questions:
                node = random.choice(questions)
                content = random.choice([node.content, text()])
                await tab.op("message.retry", messageId=node.id, content=content)
                tree.turn_to(node, len(node.others) + 2, content)
                answerable = [other for other in answerable if other.order < node.order] + [node]
            case "switch" if versioned:
                node = random.choice(versioned)
                version = random.choice(list(node.others))
                await tab.op("message.switch", messageId=node.id, version=version)
                tree.turn_to(node, version)
                answerable = [other for other in answerable if other.order < node.order]
            case "remove" if tree.line:
                tree.line.remove(node := random.choice(tree.line))
                await tab.op("message.remove", messageId=node.id)
            case "clear":
                await tab.op("session.clear")
                tree.line = []
            case "restart":
                await server.restart()
                tab = await server.tab(tab.session)
            case "copy" if tree.line:
                copy, last = f"s{next(numbers)}c", random.choice(tree.line[-2:])
                await server.wire.fork(tab.session, to=copy, up_to=last.id)
                tab = await server.tab(copy)
                del tree.line[tree.line.index(last) + 1 :]
                for node in tree.line:
                    node.status = "interrupted" if node.status == "streaming" else node.status
            case "wait":  # For a checkpoint, after which the rows are read from the store.
                await server.clock.advance(seconds=6)
        await check(server, tab, tree, random)


async def check(server, tab, tree, random):
    expected = [node.shown() for node in tree.line]
    assert shown((await tab.query("history", limit=1000))["messages"]) == expected
    assert tab.state["metadata"]["messageCount"] == len(expected)
    held = shown(tab.state["messages"])
    assert held == [each for each in expected if each in held]
    streams = sum(node.status == "streaming" for node in tree.line)
    assert len(held) <= max(STATE_MESSAGES, streams + 1)
    if not (nodes := list(everything(tree.line))):
        return
    with refused("conflict", "taken"):
        await tab.op("message.add", type="user", messageId=random.choice(nodes).id)
    if (node := random.choice(nodes)).others:
        version, (content, followers) = random.choice(list(node.others.items()))
        page = await tab.query("version", messageId=node.id, version=version)
        first = node.id, content, "done", version, len(node.others) + 1
        assert shown(page["messages"]) == [first, *(other.shown() for other in followers)]
    if node in tree.line and node.type == "user":
        page = await tab.query("version", messageId=node.id, version=node.version)
        assert shown(page["messages"]) == [each.shown() for each in (node, *tree.followers(node))]
    export = await server.wire.export_session(tab.session)
    stored = [m["id"] for each in (export, *export.get("versions", ())) for m in each["messages"]]
    assert sorted(stored) == sorted(n.id for n in nodes for _ in range(len(n.others) + 1))
    [summary] = (await server.wire.sessions(tab.session, limit=1))["sessions"]
    title = next((node.content for node in tree.line if node.type == "user"), "")
    assert summary["title"][:80] == title[:80]
    assert summary["lastMessage"]["text"][:80] == tree.line[-1].content[:80]
