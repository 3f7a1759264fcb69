"""The fault harness. docs/faults.md has the method and the figures."""
