"""What all the live sessions of one server process share."""

import secrets
from collections.abc import Callable

from cachetools import TTLCache

from sessionwire.kernel.session import Session
from sessionwire.kernel.transaction import Environment
from sessionwire.logs import logger
from sessionwire.records import StoreDamaged
from sessionwire.storage import Store

from .budgets import Budgets
from .clock import NodeClock
from .committer import Committer
from .hooks import Hooks
from .metrics import Metrics
from .watches import Watches


class Node:
    def __init__(self, store: Store, env: Environment, clock: NodeClock, hooks: Hooks) -> None:
        self.node_id = secrets.token_urlsafe(6)
        self.store = store
        self.env = env
        self.settings, self.features, self.registry = env.settings, env.features, env.registry
        self.clock = clock
        self.hooks = hooks
        self.metrics = Metrics()
        self.committer = Committer(store, self.node_id, clock, self.metrics)
        self.budgets = Budgets(env.settings.subject_memory)
        self.watches = Watches(store, clock)
        self.is_indexed = False
        """Until every session is in the store's index, a filtered list reads the summaries."""
        self.draining = False
        """The node is shutting down: it starts no job, and reports that it is not ready."""
        self.on_update: Callable[[Session], None] | None = None
        """Is called after each commit or load. The session may be ahead of the store."""
        self.erase_notices: TTLCache[str, str] = TTLCache(1000, ttl=600)
        """By a session that this node has just erased, the id of its notice."""
        self._reported: TTLCache[str, bool] = TTLCache(10_000, ttl=3600)

    def report_damage(self, session: str, damage: StoreDamaged) -> None:
        if session not in self._reported:
            self._reported[session] = True
            logger.error(
                "Session %s is damaged, and its data is left as it is: %s", session, damage
            )
