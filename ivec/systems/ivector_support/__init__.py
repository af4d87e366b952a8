"""What `ivector.py` leaves out so that it stays the method: settings, storage, variants and verification."""
