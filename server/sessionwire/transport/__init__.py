"""WebSocket, HTTP and server-sent events: from a client's bytes to a request for the runtime.

All three find out who the client is in `authentication`, check what it may do in `access`, and
count what it uses in `accounts`.
"""
