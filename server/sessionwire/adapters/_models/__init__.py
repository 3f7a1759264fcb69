"""What the adapters for models' own APIs share."""
