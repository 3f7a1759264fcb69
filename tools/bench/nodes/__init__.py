"""Two nodes on one PostgreSQL: `python -m tools.bench.nodes`."""
