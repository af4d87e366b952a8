"""Front-ends, which turn a session into frames. `pipeline.py` runs them, and `registry.py` lists the built-in ones."""
