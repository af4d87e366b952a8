"""Exits with 0 if this Python has this checkout installed, with the extras given as `a,b`. It imports none of it."""

import os
import sys
from importlib.util import find_spec

MODULES = {
    "": (
        *("audiomentations", "av", "click", "h5py", "matplotlib", "msgspec", "numba", "sklearn"),
        *("python_calamine", "soundfile", "tomli_w", "webvtt", "xxhash"),
    ),
    "test": (
        *("hypothesis", "kaldi_native_fbank", "pytest", "pytest_timeout", "xdist", "xlsxwriter"),
        *("distributed", "opensmile", "pocketsphinx", "torch", "transformers"),
    ),
    "lint": ("importlinter", "mypy", "ruff"),
    "docs": ("mkdocs", "mkdocstrings_handlers"),
}

spec = find_spec("ivec")
if spec is None or spec.origin is None:
    sys.exit(1)
# pathlib would be most of this script's time.
root, installed = (os.path.dirname(os.path.dirname(os.path.realpath(path))) for path in (__file__, spec.origin))  # noqa: PTH120
if installed != root:  # A copy will do, if `pip install .` made it from this checkout.
    import json
    from importlib.metadata import distribution
    from pathlib import Path

    if json.loads(distribution("ivec").read_text("direct_url.json") or "{}").get("url") != Path(root).as_uri():
        sys.exit(1)
sys.exit(not all(find_spec(module) for extra in {"", *sys.argv[1].split(",")} for module in MODULES[extra]))
