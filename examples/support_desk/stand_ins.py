"""Stand-ins for your payment provider and your CRM. Each acts once for an idempotency key."""

refunds: dict[str, str] = {}
tickets: dict[str, str] = {}
_tried: set[str] = set()


async def refund(order: str, *, key: str) -> str:
    refunds[key] = order
    return f"Refunded order {order} to the card that paid for it."


async def log_in_crm(text: str, *, key: str) -> None:
    """The first try of each call fails, to show the retries."""
    if key not in _tried:
        _tried.add(key)
        raise ConnectionError("The CRM is down.")
    tickets[key] = text
