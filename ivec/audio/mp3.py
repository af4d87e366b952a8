"""The frames of MP3 and other MPEG audio, which show where a file's audio lies and whether all of it is there.

An MP3 file has no container. It is a run of frames, of which the first may be a Xing frame that counts the others,
and it can have tags at either end. Files that were joined byte by byte have several such runs.
"""

import re
from functools import cache
from typing import IO, NamedTuple

from ivec.io.files import read_at

_SEARCHED_BYTES = 2**16
_FRAMES_IN_A_RUN = 3  # Other data can look like one or two frames by chance.

_MPEG1 = 3
_RATES = {0: (11025, 12000, 8000), 2: (22050, 24000, 16000), _MPEG1: (44100, 48000, 32000)}
_MPEG1_KILOBITS = {
    1: (32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448),
    2: (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    3: (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
}
_MPEG2_KILOBITS = {
    1: (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    2: (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    3: (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
_XING = re.compile(rb"(?:Xing|Info)\0\0\0[\x01\x03\x05\x07\x09\x0b\x0d\x0f](.{4})", re.DOTALL)
"""The tag of a Xing frame, with flags that say that the number of frames follows, and that number."""


class FrameRun(NamedTuple):
    """Frames that follow each other without a gap, from byte `start` up to byte `stop`."""

    start: int
    stop: int
    counted: bool
    """Whether a Xing frame gives the number of frames, and so the exact length."""
    whole: bool = True
    """False if the run has fewer frames than it announces, or ends within a frame."""


def skip_id3(stream: IO[bytes], offset: int) -> int:
    """Return the position after any ID3v2 tags at `offset`. They hold titles and cover art."""
    while (tag := read_at(stream, offset, 10)).startswith(b"ID3") and len(tag) == 10:
        size = 0
        for byte in tag[6:]:
            size = size * 128 + byte % 128
        offset += len(tag) + size
    return offset


def frame_runs(stream: IO[bytes], size: int) -> list[FrameRun]:
    """Return each run of frames in a file of `size` bytes. A file that is not MPEG audio has none."""
    runs: list[FrameRun] = []
    offset = 0
    while offset < size:
        offset = skip_id3(stream, offset)
        start = _find_run(stream, offset)
        if start is not None:
            runs.append(_follow_run(stream, start, size))
            offset = runs[-1].stop
        elif runs:
            offset += _SEARCHED_BYTES  # This is a long tag, after which another file may have been joined.
        else:
            break
    return runs


def _find_run(stream: IO[bytes], offset: int) -> int | None:
    """Return where the next run begins, if it does so soon after `offset`."""
    for candidate in re.finditer(rb"\xff(?=[\xe0-\xff])|ID3[\2\3\4]\0", read_at(stream, offset, _SEARCHED_BYTES + 1)):
        start = position = skip_id3(stream, offset + candidate.start())
        for _ in range(_FRAMES_IN_A_RUN):
            if not (length := _frame_bytes(stream, position)):
                break
            position += length
        else:
            return start
    return None


def _follow_run(stream: IO[bytes], start: int, size: int) -> FrameRun:
    xing = _XING.search(read_at(stream, start, 64))
    announced_frames = int.from_bytes(xing[1]) if xing else 0
    stop, frames = start, 0
    while length := _frame_bytes(stream, stop):
        stop += length
        frames += 1
        if announced_frames and frames > announced_frames:  # The Xing frame does not count itself.
            break
    ends_in_a_header = 0 < size - stop < 3 and read_at(stream, stop, 1) == b"\xff"
    whole = frames >= announced_frames and stop <= size and not ends_in_a_header
    return FrameRun(start, stop, counted=0 < announced_frames == frames - 1, whole=whole)


def _frame_bytes(stream: IO[bytes], offset: int) -> int:
    """Return the size of the frame at `offset`, or 0 if no frame begins there."""
    header = read_at(stream, offset, 3)
    if len(header) < 3 or header[0] != 0xFF or header[1] < 0xE0:
        return 0
    return _size_from_header(header)


@cache
def _size_from_header(header: bytes) -> int:
    version, layer = header[1] >> 3 & 3, 4 - (header[1] >> 1 & 3)
    bit_rate_index, rate_index, padding = header[2] >> 4, header[2] >> 2 & 3, header[2] >> 1 & 1
    if version not in _RATES or layer == 4 or bit_rate_index in (0, 15) or rate_index == 3:
        return 0
    kilobits = _MPEG1_KILOBITS if version == _MPEG1 else _MPEG2_KILOBITS
    bit_rate, rate = 1000 * kilobits[layer][bit_rate_index - 1], _RATES[version][rate_index]
    if layer == 1:
        return 4 * (12 * bit_rate // rate + padding)
    samples = 576 if layer == 3 and version != _MPEG1 else 1152
    return samples // 8 * bit_rate // rate + padding
