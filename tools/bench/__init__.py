"""Runs sessionwire and its peers under one load generator. See docs/performance.md."""
