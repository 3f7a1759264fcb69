"""Pydantic models as forms. Pydantic is optional, so this is imported only to register a model."""
