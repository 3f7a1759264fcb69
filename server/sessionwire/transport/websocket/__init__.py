"""The WebSocket protocol.

A message goes one way: from a socket (`native` or `asgi`), through the `inbox`, to the
`connection`, which has `access` check it and submits it to the runtime.
"""
