"""Late fusion of finished systems."""
