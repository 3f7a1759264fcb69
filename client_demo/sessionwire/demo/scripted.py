"""Not a model: fixed answers, chosen by keyword, so that the demo needs no key and no network."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from sessionwire.client import Session
from sessionwire.protocol import Message

from . import shop

SECONDS_PER_WORD = 0.03
FAVOURITE = "oolong"

RECOMMENDATION = "Try the **Amber Oolong**. It is hard to brew badly, and good for *three* pots."
BREWING = """\
Cooler water for **green** tea, hotter for **oolong**:

| Tea | Water | Time |
|---|---|---|
| Spring Sencha | 70 °C | 1 min |
| Amber Oolong | 95 °C | 3 min |

Or, if your kettle has an API:

```python
await kettle.heat(celsius=70)
```

Reload the page while I write, and the answer goes on where it was."""
HELP = """\
I follow a **script**, so I only know how to:

- *recommend* a tea,
- explain how to *brew* it,
- *add* a tin to your cart, if you approve,
- *refund* an order, if an operator approves."""


async def reply(session: Session, message: Message) -> None:
    if message["type"] != "user":
        await _act_on_approval(session, message)
        return
    words = set(re.findall(r"\w+", str(message["content"]).lower()))
    if "refund" in words:
        await _ask_staff(session)
    elif words & {"add", "buy", "cart", "order"}:
        await _ask_for_approval(session)
    elif words & {"brew", "brewing", "steep", "markdown"}:
        await _answer(session, "The two teas need different water. A table shows it best.", BREWING)
    elif words & {"recommend", "suggest", "tea", "teas"}:
        await _answer(session, "No taste was named, so I pick the most forgiving.", RECOMMENDATION)
        await shop.show_product(session, FAVOURITE)
    else:
        await _answer(session, "None of my keywords is in this message.", HELP)


async def _answer(session: Session, reasoning: str, text: str) -> None:
    async with session.stream() as stream:
        await _word_by_word(stream.reason, reasoning)
        await _word_by_word(stream.append, text)


async def _ask_for_approval(session: Session) -> None:
    async with session.stream() as stream:
        await _word_by_word(stream.append, "This changes your cart, so I ask first.")
        await stream.tool("add_to_cart", {"product": FAVOURITE}, approval=True)


async def _ask_staff(session: Session) -> None:
    async with session.stream() as stream:
        await stream.reason("Their last order was 1042. Refunds need a person.", audience="staff")
        await _word_by_word(stream.append, "I have asked a colleague. See the operator's desk.")
        await stream.tool("refund", {"order": 1042}, approval="staff", audience="staff")


async def _act_on_approval(session: Session, message: Message) -> None:
    call = next(part for part in message["parts"] if part["type"] == "tool")
    async with session.stream() as stream:
        is_approved = call.get("response") is True
        if call["name"] == "refund":
            if is_approved:
                await stream.tool_result(call["id"], {"refunded": 16})
            await stream.append(" It is refunded." if is_approved else " I'm sorry, it can't be.")
        elif is_approved:
            await session.op("cart.add_approved", {"product": FAVOURITE, "approval": call["id"]})
            await stream.tool_result(call["id"], {"added": 1})
            await _word_by_word(stream.append, "Done. It is in the cart, in every tab.")
        else:
            await _word_by_word(stream.append, "I have left your cart as it is.")


async def _word_by_word(write: Callable[[str], Awaitable[None]], text: str) -> None:
    for word in re.findall(r"\S+\s*", text):
        await write(word)
        await asyncio.sleep(SECONDS_PER_WORD)
