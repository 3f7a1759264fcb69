"""`Session` and `Stream`, as the server's handlers and the remote client both use them.

A session reads its `Replica`, and sends its requests through a `Backend`.
"""
