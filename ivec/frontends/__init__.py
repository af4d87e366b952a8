"""Sessions to streams of frames."""
