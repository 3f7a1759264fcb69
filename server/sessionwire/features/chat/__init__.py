"""Chat: messages, their streams, the context and components."""
