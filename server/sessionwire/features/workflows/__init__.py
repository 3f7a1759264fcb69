"""Agent workflows: which agent ran which command, and what to tell the next one."""

from sessionwire.kernel.feature import Feature
from sessionwire.kernel.transaction import Transaction
from sessionwire.protocol import ops, queries

from . import aiox, copies, greeting, recording, tally
from .patterns import Patterns


def feature() -> Feature[Transaction]:
    return Feature(
        "workflows",
        ops={
            ops.AgentActivate: recording.activate,
            ops.CommandRecord: recording.record,
            ops.CommandUndo: recording.undo,
        },
        events=("agent-activated", "command-recorded", "command-undone"),
        queries={queries.GreetingQuery: greeting.greet},
        aggregates={queries.WorkflowsQuery: Patterns},
        internal_state=tally.empty_internal_state,
        summarize=recording.summarize,
        on_timeout=recording.time_out,
        export=copies.export,
        restore=copies.restore,
        foreign_formats=[aiox.FORMAT],
    )
