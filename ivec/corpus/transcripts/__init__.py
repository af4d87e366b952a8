"""Who speaks when, from the files that transcription tools write."""
