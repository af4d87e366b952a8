"""What the readers of Kaldi's models share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ivec.io.kaldi.objects import KaldiReader, Malformed, opened
from ivec.parallel import serial_blas


@contextmanager
def opened_model(path: Path, name: str, expected: str) -> Iterator[KaldiReader]:
    """Open a file whose content lies between the tokens <name> and </name>."""
    with opened(Path(path), expected) as reader, serial_blas, np.errstate(all="ignore"):
        reader.start(0)
        reader.expect(f"<{name}>")
        try:
            yield reader
        except np.linalg.LinAlgError:
            raise Malformed("a covariance is not positive definite") from None
        reader.expect(f"</{name}>")


def finite(values: np.ndarray) -> np.ndarray:
    if not np.all(np.abs(values) <= np.finfo(np.float32).max):
        raise Malformed("it holds numbers that are not finite")
    return values.astype(np.float64)


def shaped_array(reader: KaldiReader, *shape: int | None) -> np.ndarray:
    """Read an array of the given shape, in which None stands for any size but zero."""
    array = reader.array()
    if (
        array.ndim != len(shape)
        or not array.size
        or any(expected not in (None, size) for expected, size in zip(shape, array.shape, strict=True))
    ):
        raise Malformed(f"an array of shape {array.shape} does not fit the rest")
    return finite(array)
