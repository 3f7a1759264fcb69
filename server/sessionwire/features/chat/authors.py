"""What a user and an operator may write. The trusted roles may write anything."""

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import MessageAdd, Object
from sessionwire.protocol.state import Message

from .transaction import Transaction

_PART_TYPES = ("text", "file")
_APPROVAL_KEYS = ("approval", "respondedBy")


def check_may_add(tx: Transaction, op: MessageAdd) -> None:
    is_note = op.audience == "staff"
    if tx.is_user:
        if is_note:
            raise SessionwireError("forbidden", '"audience": only staff write notes.')
        if op.type != "user" or op.streaming:
            raise SessionwireError(
                "forbidden",
                'A user adds only finished messages: "type" is "user", with no "streaming".',
            )
    elif op.streaming or not (op.type == "assistant" or (is_note and op.type != "user")):
        raise SessionwireError(
            "forbidden",
            'An operator adds only finished messages: "type" is "assistant", or for a note'
            ' "system" with "audience": "staff".',
        )


def check_owns(tx: Transaction, message: Message) -> None:
    if message.get("by") != tx.by or (tx.is_user and message["type"] != "user"):
        raise SessionwireError(
            "forbidden",
            f"The message {quote(message['id'])} is not yours. {_role(tx)} changes only their own.",
        )


def check_may_change_version(tx: Transaction, op_name: str) -> None:
    if tx.is_operator:
        raise SessionwireError(
            "forbidden", f"An operator can't send {op_name}, which would hide a user's words."
        )


def check_parts(tx: Transaction, parts: list[Object]) -> None:
    for index, part in enumerate(parts):
        if part["type"] not in _PART_TYPES:
            problem = f"the type {quote(part['type'])}. {_role(tx)} sends text and file parts"
        elif tx.is_user and part.get("audience") == "staff":
            problem = 'the "audience" "staff", which only staff write'
        elif key := next((key for key in _APPROVAL_KEYS if key in part), None):
            problem = f'the key "{key}", which takes the service role'
        else:
            continue
        raise SessionwireError("forbidden", f"parts[{index}] has {problem}.")


def signed(tx: Transaction, message_type: str, metadata: Object, *, is_new: bool) -> Object:
    """`metadata.operator` marks a person's answer: an operator's always has it, a user's never."""
    name = metadata.get("operator")
    if tx.is_user and name is not None:
        raise SessionwireError(
            "forbidden", '"metadata.operator" marks an answer by staff. Choose another key.'
        )
    if tx.is_operator and message_type == "assistant" and (is_new or "operator" in metadata):
        return {**metadata, "operator": name if type(name) is str and name.strip() else True}
    return metadata


def _role(tx: Transaction) -> str:
    return "A user" if tx.is_user else "An operator"
