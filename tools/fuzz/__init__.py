"""Fuzzing of frames, ops, patches and imports, in process. See docs/faults.md."""
