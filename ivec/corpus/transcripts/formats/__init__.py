"""Each module here reads one kind of transcript into turns."""
