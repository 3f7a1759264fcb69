"""What a reply says and when. The question carries it, so that both processes agree."""

from msgspec import Struct

TOKENS_PER_SECOND = 50
TOKEN_LENGTH = 5


def token(number: int) -> str:
    """All of one length, so that a tab can count the tokens in an event that joins several."""
    return f" {number % 10_000:04}"


class Schedule(Struct, frozen=True):
    start: float
    """By `time.monotonic()`, which the processes of one machine share."""
    tokens: int

    def due(self, number: int) -> float:
        return self.start + number / TOKENS_PER_SECOND

    def text(self) -> str:
        return "".join(map(token, range(self.tokens)))
