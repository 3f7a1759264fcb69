"""The app's own code inside the server: its sessions, its handlers and its place in ASGI."""
