"""How long to wait before connecting again."""

from random import Random

MIN_CEILING = 1.0
MAX_CEILING = 30.0
STABLE_SECONDS = 10.0


class Backoff:
    """A random wait below a ceiling that doubles, so that dropped clients don't return at once."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._ceiling = MIN_CEILING

    def next_delay(self, connected_for: float) -> float:
        # Connecting isn't enough: an overloaded server may accept everyone and drop them at once.
        if connected_for >= STABLE_SECONDS:
            self._ceiling = MIN_CEILING
        delay = self._random.uniform(0, self._ceiling)
        self._ceiling = min(2 * self._ceiling, MAX_CEILING)
        return delay
