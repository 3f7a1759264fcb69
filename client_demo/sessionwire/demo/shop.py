"""The teas on sale, and the cart that the page shares with the assistant."""

from dataclasses import dataclass, field

from sessionwire.client import Session
from sessionwire.protocol import SessionwireError
from sessionwire.server import Sessionwire

PRODUCTS = {
    "sencha": {"name": "Spring Sencha", "notes": "Grassy and sweet, 100\xa0g", "price": 12},
    "oolong": {"name": "Amber Oolong", "notes": "Roasted, with honey, 100\xa0g", "price": 16},
}


async def show_product(session: Session, product: str) -> None:
    card = {"type": "product", "product": product, "summary": PRODUCTS[product]["name"]}
    await session.add_message("component", card)


@dataclass
class Cart:
    tins: dict[str, int] = field(default_factory=dict)
    since: int = 0
    """When Start over was last pressed, in milliseconds on the page's clock."""
    last_approval: str = ""


def add(state: Cart, product: str, count: int = 1, at: int | None = None) -> None:
    """Add tins, or remove them with a negative count. `at` is when the button was pressed."""
    if product not in PRODUCTS:
        raise SessionwireError("not_found", "The shop has no such tea.")
    # A tab that was offline may deliver its presses after another tab's Start over.
    if at is not None and at < state.since:
        raise SessionwireError("conflict", "The cart was started over since.")
    if (total := state.tins.get(product, 0) + count) > 0:
        state.tins[product] = total
    else:
        state.tins.pop(product, None)


def add_approved(state: Cart, product: str, approval: str) -> None:
    """Add one tin for an approval, even if the assistant's handler runs again after a crash."""
    if approval != state.last_approval:
        state.last_approval = approval
        add(state, product)


def empty(state: Cart, at: int) -> None:
    state.tins.clear()
    state.since = at


def add_cart(wire: Sessionwire) -> None:
    cart = wire.feature("cart", Cart)
    cart.op(add)
    cart.op(add_approved, role="service")
    cart.op(empty)
