"""A form of 30 fields, and a person who types into it."""

_KINDS: dict[str, tuple[dict[str, object], str]] = {
    "name": ({"minLength": 2, "maxLength": 80}, "Harbour Cafe"),
    "email": ({"format": "email"}, "a@example.io"),
    "phone": ({"pattern": r"^\+[0-9]{11}$"}, "+15555550100"),
    "reference": ({"pattern": "^[A-Z]{3}-[0-9]{8}$"}, "INV-20260114"),
    "note": ({"maxLength": 500}, "Ring us soon"),
}
_KEYS_PER_FIELD = 12
_FIELDS = [(f"{kind}{n}", *rest) for n in range(6) for kind, rest in _KINDS.items()]

_START: dict[str, object] = {
    "formId": "order",
    "formType": "order",
    "schema": {
        "type": "object",
        "properties": {name: {"type": "string", **rules} for name, rules, _ in _FIELDS},
        "required": [name for name, _, _ in _FIELDS[:20]],
    },
    # A run is too short to get far, so half of the form starts filled in.
    "data": {name: text for name, _, text in _FIELDS[15:]},
}


def keystroke(number: int) -> tuple[str, dict[str, object]]:
    if number == 0:
        return "form.start", _START
    field, key = divmod(number - 1, _KEYS_PER_FIELD)
    name, _, text = _FIELDS[field % len(_FIELDS)]
    return "form.set", {"formId": "order", "field": name, "value": text[: key + 1]}
