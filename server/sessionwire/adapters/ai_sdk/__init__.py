"""The routes that `useChat`, of Vercel's AI SDK, talks to."""

from ._body import body
from ._routes import add_routes
from ._writing import File

__all__ = ["File", "add_routes", "body"]
