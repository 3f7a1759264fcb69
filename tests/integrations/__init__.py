"""sessionwire beside the real packages that its users have."""
