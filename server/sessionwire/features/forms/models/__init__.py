"""Pydantic models as forms. Pydantic is optional, so this is imported only for a model."""
