"""Chat: messages, their streams, the context and components."""

from itertools import chain

from sessionwire.kernel.feature import Feature
from sessionwire.protocol import ops, queries

from . import (
    cancellation,
    components,
    context,
    conversation,
    copies,
    history,
    messages,
    streams,
    unread,
    versions,
)
from .replies import ChatReplies
from .transaction import Transaction, empty_internal_state


def feature() -> Feature[Transaction]:
    return Feature(
        "chat",
        ops={
            ops.MessageAdd: messages.add,
            ops.MessageAppend: streams.append,
            ops.MessagePart: streams.put_part,
            ops.MessageEnd: streams.end,
            ops.MessageCancel: cancellation.cancel,
            ops.MessageRespond: streams.respond,
            ops.MessageResume: streams.resume,
            ops.MessageRetry: versions.retry,
            ops.MessageSwitch: versions.switch,
            ops.MessageUpdate: messages.update,
            ops.MessageReact: messages.react,
            ops.MessageRemove: messages.remove,
            ops.ContextUpdate: context.update_context,
            ops.PreferencesUpdate: context.update_preferences,
            ops.SessionUpdate: conversation.update,
            ops.SessionClear: conversation.clear,
            ops.SessionRead: unread.read,
            ops.ComponentRegister: components.register,
            ops.ComponentUpdate: components.update,
            ops.ComponentInteract: components.interact,
        },
        events=(
            *("message-added", "message-appended", "message-updated", "message-ended"),
            *("message-responded", "message-retried", "message-reacted", "message-removed"),
            *("context-updated", "preferences-updated", "session-updated", "session-cleared"),
            *("component-registered", "component-state-updated", "component-interaction"),
            *("component-cleaned-up", "message-switched"),
        ),
        queries={
            queries.RecentContextQuery: history.recent_context,
            queries.HistoryQuery: history.history,
            queries.VersionQuery: versions.read,
        },
        internal_state=empty_internal_state,
        summarize=conversation.summarize,
        timers=lambda tx: chain(streams.timers(tx), components.timers(tx)),
        row_kinds=(
            *("message", "edit", "component", "versions"),
            *("line", "note", "staffParts", "lineParts"),
        ),
        read_archived=components.read_archived,
        new_row=messages.new_row,
        on_wake=context.record_wake,
        on_interaction=context.record_interaction,
        replies=ChatReplies(),
        profile_events=("preferences-updated",),
        export=copies.export,
        restore=copies.restore,
        truncate=copies.truncate,
    )
