"""Stretches of a recording as mono float32, from any format that soundfile reads."""

import os
import shlex
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Literal, NamedTuple

import numpy as np
import soundfile

from ivec.audio.source import AudioSource
from ivec.errors import IvecError

MAX_HOURS = 24
RATES = range(4000, 768001)

Channel = int | Literal["mix"]

_PCM, _EXTENSIBLE = 1, 0xFFFE
_UNKNOWN_LENGTH = 0x7FFF0000  # programs that stream a WAV put 0 or a number from here up in its header
_SKIPPED_SAMPLES = 2**18
_INT16_STEP = np.float32(2**-15)


class AudioInfo(NamedTuple):
    rate: int
    channels: int
    length: int
    """In samples per channel."""
    plain: bool = True
    """16-bit WAV, whose samples are always finite and within full scale."""
    floating: bool = False

    @property
    def duration(self) -> float:
        return self.length / self.rate


class _Pcm16:
    """The usual kind of WAV. Read directly, it opens faster than through libsndfile and streams out of an archive."""

    def __init__(self, stream: IO[bytes], offset: int, info: AudioInfo) -> None:
        self.stream, self.offset, self.info = stream, offset, info

    def read(self, start: int, stop: int) -> np.ndarray:
        width = 2 * self.info.channels
        self.stream.seek(self.offset + start * width)
        data = self.stream.read((stop - start) * width)
        samples = np.frombuffer(data, "<i2", len(data) // width * self.info.channels).astype(np.float32)
        samples *= _INT16_STEP
        return samples.reshape(-1, self.info.channels)


class _SoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """False, or soundfile would seek after every read."""
        return False


class _AnyFormat:
    """Compressed formats are decoded from the front: libsndfile's seeks in MP3 and Vorbis give wrong samples."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._open()
        sound = self._sound
        floating = sound.subtype in ("FLOAT", "DOUBLE")
        self._can_seek = floating or sound.subtype.startswith("PCM")
        self.info = AudioInfo(sound.samplerate, sound.channels, sound.frames, plain=False, floating=floating)

    def _open(self) -> None:
        descriptor = os.dup(self._file.fileno())  # libsndfile closes it, and reads it without the GIL
        os.lseek(descriptor, 0, os.SEEK_SET)
        self._sound, self._position = _SoundFile(descriptor), 0

    def close(self) -> None:
        self._sound.close()

    def read(self, start: int, stop: int) -> np.ndarray:
        if self._can_seek and start != self._position:
            self._position = self._sound.seek(start)
        if start < self._position:
            self.close()
            self._open()
        while self._position < start:
            self._next(min(start - self._position, _SKIPPED_SAMPLES))
        return self._next(stop - start)

    def _next(self, count: int) -> np.ndarray:
        self._position += count
        samples = self._sound.read(count, dtype="float32", always_2d=True)
        if self._sound.format == "MP3":  # its length is an estimate
            samples = np.pad(samples, ((0, count - len(samples)), (0, 0)))
        return samples


class Recording:
    """An open recording. Read it from front to back: an archive can go back only by starting again."""

    def __init__(self, source: AudioSource, decoder: _Pcm16 | _AnyFormat, channel: Channel) -> None:
        self.source, self.info, self._decoder = source, decoder.info, decoder
        if source.channel is not None:
            channel = source.channel
        elif self.info.channels == 1:
            channel = 0
        self._channel = channel
        if channel != "mix" and channel >= self.info.channels:
            raise IvecError(
                f"{source} has no channel {channel}: it has {self.info.channels}, counted from 0. Choose another."
            )
        if self.info.rate not in RATES:
            raise IvecError(
                f"{source} claims a rate of {self.info.rate} Hz, outside {RATES[0]} to {RATES[-1]}. "
                "Check that it is a recording of speech."
            )
        if not self.info.length:
            raise IvecError(f"{source} holds no samples. Copy or record it again.")
        if self.info.duration > MAX_HOURS * 3600:
            raise IvecError(
                f"{source} claims to last {self.info.duration / 3600:.4g} hours, beyond the limit of {MAX_HOURS}. "
                "Cut it into sessions, or save it again if that length is wrong."
            )

    def read(self, start: int, stop: int) -> np.ndarray:
        """The samples from `start` up to `stop` or the end."""
        stop = min(stop, self.info.length)
        if stop <= start:
            return np.zeros(0, np.float32)
        block = self._decoder.read(start, stop)
        if len(block) < stop - start:
            raise IvecError(f"{self.source} ends before the length that its header gives. Copy it again.")
        if self._channel == "mix":
            samples = block[:, 0] + block[:, 1] if self.info.channels == 2 else np.einsum("ij->i", block)
            samples /= np.float32(self.info.channels)
        else:
            samples = np.ascontiguousarray(block[:, self._channel])
        if self.info.floating and not (finite := np.isfinite(samples)).all():
            at = (start + int(finite.argmin())) / self.info.rate
            raise IvecError(f"{self.source} has non-finite samples (NaN or infinity) at {at:.2f} s. Export it again.")
        return samples


@contextmanager
def open_recording(source: AudioSource, channel: Channel = "mix") -> Iterator[Recording]:
    """`channel` applies where the source names none and the recording has several."""
    with ExitStack() as stack:
        stream, size = stack.enter_context(_output(source) if source.command else source.file.open())
        try:
            decoder: _Pcm16 | _AnyFormat | None = _parse_wav(source, stream, size)
            if decoder is None:
                if source.member:  # libsndfile jumps about, which a compressed stream cannot do
                    stream.seek(0)
                    unpacked = stack.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(stream, unpacked)
                    unpacked.flush()
                    stream = unpacked
                decoder = stack.enter_context(closing(_AnyFormat(stream)))
            yield Recording(source, decoder, channel)
        except soundfile.SoundFileError as error:
            raise _unreadable(source, getattr(error, "error_string", str(error))) from None


def probe(source: AudioSource, channel: Channel = "mix") -> AudioInfo:
    with open_recording(source, channel) as recording:
        return recording.info


def _unreadable(source: AudioSource, cause: str) -> IvecError:
    original = Path(source.member or source.path or "input")
    converted = original.with_name(original.stem + ("-converted.wav" if original.suffix.lower() == ".wav" else ".wav"))
    command = shlex.join(["ffmpeg", "-i", str(original), "-vn", "-c:a", "pcm_s16le", str(converted)])
    return IvecError(f"{source} cannot be read as audio ({cause.strip('. ')}). Convert it with: {command}")


@contextmanager
def _output(source: AudioSource) -> Iterator[tuple[IO[bytes], int]]:
    with tempfile.TemporaryFile() as output:
        done = subprocess.run(
            source.command, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE
        )
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())[-300:]
            raise IvecError(f"{source} failed with status {done.returncode}: {said}. Correct it in wav.scp.")
        size = output.seek(0, 2)
        output.seek(0)
        yield output, size


def _parse_wav(source: AudioSource, stream: IO[bytes], size: int) -> _Pcm16 | None:
    """None for anything but 16-bit WAV. A truncated WAV of any kind is refused; libsndfile would accept it."""
    riff = stream.read(12)
    if riff[:4] != b"RIFF" or riff[8:] != b"WAVE":
        return None
    layout, offset = b"", 12
    while len(header := stream.read(8)) == 8:
        kind, length = struct.unpack("<4sI", header)
        offset += 8
        if kind == b"data":
            break
        if kind == b"fmt ":
            layout = stream.read(min(length, 40))
        offset = stream.seek(offset + length + length % 2)
    if header[:4] != b"data" or len(header) < 8 or len(layout) < 16:
        return None
    encoding, channels, rate, _, width, bits = struct.unpack_from("<HHIIHH", layout)
    present = size - offset
    if source.command or not length or (length >= _UNKNOWN_LENGTH and length > present):
        length = present
    elif length > present + width:
        raise IvecError(f"{source} is truncated: it holds {present} of its {length} bytes of audio. Copy it again.")
    if encoding == _EXTENSIBLE:
        encoding = int.from_bytes(layout[24:26], "little")
    if encoding != _PCM or bits != 16 or not channels or width != 2 * channels:
        return None
    return _Pcm16(stream, offset, AudioInfo(rate, channels, min(length, present) // width))
