"""NumPy's .npy files, which are never unpickled."""

from pathlib import Path

import numpy as np

from ivec.errors import IvecError


def read_npy(file: Path) -> np.ndarray:
    """Map the file's array into memory."""
    try:
        return np.lib.format.open_memmap(file, "r")
    except (ValueError, EOFError) as error:
        raise IvecError(f"{file} is not a whole array of numbers ({error}). Write it with numpy.save.") from None
