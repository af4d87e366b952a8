"""Options, progress and messages."""

import atexit
import gc
import os

# The work runs on our own threads. Left alone, OpenBLAS would start one for each core, which spin through start-up.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Importing numba makes many objects and little garbage. Searching them, then and at exit, slows every command.
gc.set_threshold(200_000)
atexit.register(gc.freeze)
