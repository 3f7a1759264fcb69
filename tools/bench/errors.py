class BenchError(Exception):
    """The run is void: a server refused, lost, repeated or reordered something."""
