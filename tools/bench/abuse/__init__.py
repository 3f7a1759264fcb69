"""What one client at its worst costs the others."""
