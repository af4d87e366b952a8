"""Reads stretches of a recording as mono float32. `headers.py` has the rule by which a file's decoder is chosen."""

import os
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import IO, Protocol, cast

import numpy as np
import soundfile

from ivec.audio.headers import BadAudioError, Header, Pcm16Layout, TruncatedError, read_header
from ivec.audio.source import MAX_HOURS, RATES, AudioInfo, AudioSource, Channel
from ivec.errors import IvecError
from ivec.io.files import FileSlice, file_stamp, read_at

_SKIPPED_SAMPLES = 2**18
_INT16_STEP = np.float32(2**-15)
_COMPARED_SAMPLES = 1024
_CANCELLED_SHARE = 0.2
"""Channels cancel if their sum has less than this share of their power: for two, a correlation below -0.8."""

_whole_files: dict[str, Header] = {}
"""The headers of the files that this process has found whole, by their stamps. Finding that out can take a while."""


class _Decoder(Protocol):
    info: AudioInfo
    first_channel: int
    """The number of channels in the audio tracks before the one that is decoded."""

    def read(self, start: int, stop: int) -> np.ndarray:
        """Return float32 of the shape (samples, channels)."""


class _Pcm16Decoder:
    """The usual kind of WAV. Read directly, it opens faster than through libsndfile and streams out of an archive."""

    first_channel = 0

    def __init__(self, stream: IO[bytes], layout: Pcm16Layout) -> None:
        self._stream, self._offset = stream, layout.offset
        self.info = AudioInfo(layout.rate, layout.channels, layout.length)

    def read(self, start: int, stop: int) -> np.ndarray:
        width = 2 * self.info.channels
        data = read_at(self._stream, self._offset + start * width, (stop - start) * width)
        samples = np.frombuffer(data, "<i2", len(data) // width * self.info.channels).astype(np.float32)
        samples *= _INT16_STEP
        return samples.reshape(-1, self.info.channels)


class _SoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Return False, because soundfile would otherwise seek after every read."""
        return False


class _LibsndfileDecoder:
    """Lossy formats are decoded from the front, because libsndfile's seeks in MP3 and Vorbis give wrong samples."""

    first_channel = 0

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._open()
        sound = self._sound
        floating = sound.subtype in ("FLOAT", "DOUBLE")
        self._can_seek = floating or sound.subtype.startswith("PCM")
        self.info = AudioInfo(sound.samplerate, sound.channels, sound.frames, plain=False, floating=floating)

    def _open(self) -> None:
        descriptor = os.dup(self._file.fileno())  # libsndfile closes it, and reads it without the GIL.
        os.lseek(descriptor, 0, os.SEEK_SET)
        self._sound, self._position = _SoundFile(descriptor), 0

    def close(self) -> None:
        self._sound.close()

    def check_end(self) -> None:
        """Refuse a FLAC file whose last sample is missing. Its header counts samples, and not bytes."""
        if self._sound.format == "FLAC":
            try:
                self.read(self.info.length - 1, self.info.length)
            except soundfile.SoundFileError:
                raise TruncatedError(f"it ends before the {self.info.duration:.1f} s that it announces") from None

    def read(self, start: int, stop: int) -> np.ndarray:
        if self._can_seek and start != self._position:
            self._position = self._sound.seek(start)
        if start < self._position:
            self.close()
            self._open()
        while self._position < start:
            self._read_next(min(start - self._position, _SKIPPED_SAMPLES))
        return self._read_next(stop - start)

    def _read_next(self, count: int) -> np.ndarray:
        self._position += count
        return self._sound.read(count, dtype="float32", always_2d=True)


class Recording:
    """An open recording, as `open_recording` gives it.

    Read it from front to back where possible: an archive or a lossy file can go back only by starting again.

    Attributes
    ----------
    source : AudioSource
        Where the recording is.
    info : AudioInfo
        Its rate, channels and length.
    """

    def __init__(self, source: AudioSource, decoder: _Decoder, channel: Channel | None) -> None:
        self.source, self.info, self._decoder = source, decoder.info, decoder
        if source.channel is None and self.info.channels == 1:
            channel = 0
        self._channel = channel
        if isinstance(channel, int) and not 0 <= channel < self.info.channels:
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
                f"{source} lasts beyond the limit of {MAX_HOURS} hours. "
                "Cut it into sessions, or save it again if it is not that long."
            )

    def read(self, start: int, stop: int) -> np.ndarray:
        """Return the samples from `start` up to `stop` or the end, as mono float32."""
        stop = min(stop, self.info.length)
        if stop <= start:
            return np.zeros(0, np.float32)
        block = self._decoder.read(start, stop)
        if len(block) < stop - start:
            raise IvecError(
                f"{self.source} is damaged or truncated: it ends before the length that its header announces. "
                "Copy it again."
            )
        if isinstance(self._channel, int):
            samples = np.ascontiguousarray(block[:, self._channel - self._decoder.first_channel])
        else:
            samples = block[:, 0] + block[:, 1] if block.shape[1] == 2 else np.einsum("ij->i", block)
            samples /= np.float32(block.shape[1])
        if self.info.floating and not (finite := np.isfinite(samples)).all():
            seconds = (start + int(finite.argmin())) / self.info.rate
            raise IvecError(
                f"{self.source} has non-finite samples (NaN or infinity) at {seconds:.2f} s. Export it again."
            )
        if self._channel == "mix" and (channel := _channel_if_cancelling(block)) is not None:
            return np.ascontiguousarray(block[:, channel])
        return samples


def _channel_if_cancelling(block: np.ndarray) -> int | None:
    """Return the loudest channel if the channels cancel in their mean, as they do when one is wired in reverse."""
    compared = block[:: max(len(block) // _COMPARED_SAMPLES, 1)].astype(np.float64)
    compared -= compared.mean(axis=0)
    covariance = compared.T @ compared
    if covariance.sum() < _CANCELLED_SHARE * covariance.trace():
        return int(covariance.diagonal().argmax())
    return None


@contextmanager
def open_recording(source: AudioSource, channel: Channel | None = "mix") -> Iterator[Recording]:
    """Open a recording, or refuse it with the cause.

    Parameters
    ----------
    source
        The file, archive member or command.
    channel
        What to read where the recording has several channels and `source` names none. A number counts from 0,
        through all audio tracks. "mix" is the mean of the channels, or the loudest of them where they cancel.
        None is the plain mean of the first track, which identifies a recording whatever the settings are.
    """
    if source.channel is not None:
        channel = source.channel
    with ExitStack() as stack:
        try:
            yield Recording(source, _open_decoder(source, channel, stack), channel)
        except BadAudioError as error:
            raise IvecError(f"{source} {error}") from None
        except soundfile.SoundFileError as error:
            cause = getattr(error, "error_string", str(error)).strip(". ")
            raise IvecError(
                f"{source} cannot be read as audio ({cause}). Copy it again, or export it as WAV."
            ) from None


def probe(source: AudioSource, channel: Channel | None = None) -> AudioInfo:
    """Return a recording's rate, channels and length."""
    with open_recording(source, channel) as recording:
        return recording.info


def _open_decoder(source: AudioSource, channel: Channel | None, stack: ExitStack) -> _Decoder:
    if source.array:
        return source.array
    stream, size = stack.enter_context(_command_output(source) if source.command else source.file.open())
    if source.offset:
        stream, size = _ark_entry(stream, source.offset, size)
    # The libraries jump about in a file of its own, so only 16-bit WAV can be read from within an archive.
    in_archive = bool(source.member or source.offset)
    if in_archive and read_at(stream, 0, 4) != b"RIFF":
        stream, in_archive = _unpacked(stream, stack), False

    stamp = None if source.command else f"{file_stamp(source.path)}|{source.member}|{source.offset}"
    known_header = _whole_files.get(stamp or "")
    header = known_header or read_header(stream, size, piped=bool(source.command))
    if header.pcm16:
        return _Pcm16Decoder(stream, header.pcm16)
    if in_archive:
        stream = _unpacked(stream, stack)

    decoder: _Decoder
    if header.demuxer:
        from ivec.audio.ffmpeg import FFmpegDecoder  # PyAV is slow to import.

        decoder = stack.enter_context(closing(FFmpegDecoder(stream, size, header, channel, stamp)))
    else:
        decoder = stack.enter_context(closing(_LibsndfileDecoder(stream)))
        if not known_header:
            decoder.check_end()
    if decoder.info.length < header.announced_length:
        raise TruncatedError(f"it holds {decoder.info.length} of the {header.announced_length} samples it announces")
    if stamp:
        _whole_files[stamp] = header
    return decoder


def _unpacked(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Copy a stream to a temporary file, which is unbuffered because libsndfile moves its position too."""
    file = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    stream.seek(0)
    shutil.copyfileobj(stream, file)
    return file


def _ark_entry(ark: IO[bytes], offset: int, ark_size: int) -> tuple[IO[bytes], int]:
    """Return the WAV file that Kaldi's `wav-copy` wrote at `offset` of an archive, and its size."""
    opening = read_at(ark, min(offset, ark_size), 8)
    if len(opening) < 8 or not opening.startswith(b"RIFF"):
        raise BadAudioError("is not the start of a WAV file in that archive. Write wav.scp and the archive again.")
    stop = min(offset + len(opening) + struct.unpack("<4xI", opening)[0], ark_size)
    return cast(IO[bytes], FileSlice(ark, offset, stop)), stop - offset


@contextmanager
def _command_output(source: AudioSource) -> Iterator[tuple[IO[bytes], int]]:
    with tempfile.TemporaryFile(buffering=0) as output:
        process = subprocess.run(
            source.command, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE
        )
        if process.returncode:
            complaint = " ".join(process.stderr.decode(errors="replace").split())[-300:]
            raise IvecError(f"{source} failed with status {process.returncode}: {complaint}. Correct it in wav.scp.")
        yield output, output.seek(0, os.SEEK_END)
