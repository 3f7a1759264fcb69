"""One session, without I/O: decide an op, record its event, replay a log.

Start with `kernel.py`. What the ops do is up to the features, whose interface is `feature.py`.
"""
