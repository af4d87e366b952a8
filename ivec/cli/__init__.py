"""Options, progress and messages."""

import os

# The work runs on our own threads. Left alone, OpenBLAS would start one for each core, which spin through start-up.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
