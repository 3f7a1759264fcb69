"""The ways in. Each is a thin shell around the same engine and the same access checks."""
