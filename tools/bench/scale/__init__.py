"""One sessionwire process at scale: `python -m tools.bench.scale`."""
