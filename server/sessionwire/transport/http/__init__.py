"""The HTTP API: `routing` finds the endpoint, in `api` or among an app's own `calls`."""
