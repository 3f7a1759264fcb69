"""Finding, removing and masking the `x-sensitive` and `x-secret` values in a form's data."""
