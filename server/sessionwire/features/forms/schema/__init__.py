"""Compiling a form's JSON Schema, and the limits on the memory and time that it may take."""
