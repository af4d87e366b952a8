"""Files to sessions."""
