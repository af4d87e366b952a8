"""Compressed audio and the sound of videos, decoded by FFmpeg through PyAV.

The length of such a recording is known only once all of it is decoded. The samples go to a temporary file, so that
memory stays bounded and they can be read in any order. The latest of these files are kept for the next reader.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from typing import IO, NamedTuple

import av
import numpy as np

from ivec.audio.headers import BadAudioError, Header, TruncatedError
from ivec.audio.source import MAX_HOURS, AudioInfo, Channel
from ivec.io.files import FileSlice

KEPT_BYTES = 2**30
KEPT_FILES = 64

_BLOCK_SAMPLES = 2**16
_SAMPLE_BYTES = 4


class _Block(NamedTuple):
    samples: np.ndarray
    """The shape is (samples, channels)."""
    rate: int


class _SampleFile:
    """Decoded float32 samples in a temporary file, which is deleted when nothing refers to it."""

    def __init__(self, rate: int, channels: int) -> None:
        self.rate, self.channels, self.length = rate, channels, 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it outlives the reader that made it
        weakref.finalize(self, self._file.close)

    @property
    def size(self) -> int:
        return self.length * self.channels * _SAMPLE_BYTES

    def append(self, samples: np.ndarray) -> None:
        if samples.shape[1] != self.channels:  # A mono file was joined to a stereo one, or the reverse.
            samples = np.repeat(samples.mean(axis=1, keepdims=True), self.channels, axis=1)
        try:
            self._file.write(samples.data)
            self._file.flush()
        except OSError as error:
            raise BadAudioError(
                f"cannot be decoded into {tempfile.gettempdir()}: {error.strerror}. "
                "Make room there, or set TMPDIR to another folder."
            ) from None
        self.length += len(samples)

    def read(self, start: int, stop: int) -> np.ndarray:
        samples = np.empty((stop - start, self.channels), np.float32)
        width = self.channels * _SAMPLE_BYTES
        # Threads share the file, so its position is left alone.
        size = os.preadv(self._file.fileno(), [samples.data], start * width)
        return samples[: size // width]


_lock = threading.Lock()
_lengths: dict[tuple[str, int], int] = {}
"""The length of each track that this process has decoded, by its file's stamp and its number."""
_kept: dict[tuple[str, int], _SampleFile] = {}
"""The samples of the tracks that were decoded last, oldest first."""


class FFmpegDecoder:
    """One audio track of a file, decoded no further and no more often than is needed.

    Parameters
    ----------
    stream, size
        The open file and its size in bytes.
    header
        What `read_header` found in it.
    channel
        The channel that will be read, counted through all audio tracks. It selects the track.
    stamp
        A string that changes when the file does, or None if the samples must not be kept.
    """

    def __init__(self, stream: IO[bytes], size: int, header: Header, channel: Channel | None, stamp: str | None):
        parts = [FileSlice(stream, start, stop) for start, stop in header.parts or [(0, size)]]
        with _open(parts[0], header) as container:
            codecs = [track.codec_context for track in _audio_tracks(container)]
            track_channels = [codec.channels for codec in codecs]
            track = _choose_track(track_channels, channel)
            floating = codecs[track].name.startswith(("pcm_f", "wavpack"))
        self.first_channel = sum(track_channels[:track])
        self._key = (stamp or "", track)
        self._blocks = _blocks(parts, header, track)
        try:
            self._samples = _kept.get(self._key) or self._start()
            if self._key not in _lengths:
                self._decode_to(MAX_HOURS * 3600 * self._samples.rate + 1)
        except BaseException:
            self._blocks.close()
            raise
        length = _lengths.get(self._key, self._samples.length)
        if stamp:
            _lengths[self._key] = length
        channels = sum(track_channels) if len(track_channels) > 1 else self._samples.channels
        self.info = AudioInfo(self._samples.rate, channels, length, plain=False, floating=floating)

    def read(self, start: int, stop: int) -> np.ndarray:
        self._decode_to(stop)
        return self._samples.read(start, stop)

    def close(self) -> None:
        self._blocks.close()
        if self._key in _lengths and self._samples.length == self.info.length:
            with _lock:
                _kept.pop(self._key, None)
                while _kept and (len(_kept) >= KEPT_FILES or sum(file.size for file in _kept.values()) > KEPT_BYTES):
                    del _kept[next(iter(_kept))]
                _kept[self._key] = self._samples

    def _start(self) -> _SampleFile:
        """Decode the first block, because only the decoder knows the true rate and number of channels."""
        block = next(self._blocks, None)
        if block is None:
            raise BadAudioError("holds no sound that can be decoded. Copy or export it again.")
        samples = _SampleFile(block.rate, block.samples.shape[1])
        samples.append(block.samples)
        return samples

    def _decode_to(self, stop: int) -> None:
        while self._samples.length < stop and (block := next(self._blocks, None)):
            self._samples.append(block.samples)


@contextmanager
def _open(part: FileSlice, header: Header) -> Iterator[av.container.InputContainer]:
    # FFmpeg gets an open file and no protocol, so a file that refers to another file or a URL leads nowhere.
    options = {"protocol_whitelist": "none"}
    if header.demuxer == "wav":
        options["ignore_length"] = "1"  # `part` ends where the samples do.
    part.seek(0)
    try:
        with av.open(part, "r", format=header.demuxer, container_options=options) as container:
            yield container
    except av.FFmpegError as error:
        raise BadAudioError(
            f"is damaged or truncated: it cannot be decoded ({error.strerror}). Copy or export it again."
        ) from None


def _audio_tracks(container: av.container.InputContainer) -> list[av.AudioStream]:
    if not container.streams.audio:
        raise BadAudioError("has no audio track. Give a file that holds the sound.")
    # Phones add a track of spatial audio, in a codec of their own, to the ordinary one.
    tracks = [track for track in container.streams.audio if track.codec_context is not None]
    if not tracks:
        raise BadAudioError("has its sound in a codec that FFmpeg cannot decode. Export it as WAV.")
    return tracks


def _choose_track(track_channels: list[int], channel: Channel | None) -> int:
    if channel is None or len(track_channels) == 1:
        return 0
    descriptions, first = [], 0
    for track, count in enumerate(track_channels):
        if channel in range(first, first + count):
            return track
        descriptions.append(f"channel {first}" if count == 1 else f"channels {first} to {first + count - 1}")
        first += count
    raise BadAudioError(
        f"has {len(track_channels)} audio tracks, which count as {' and '.join(descriptions)}. "
        "Choose the participant's channel among these, or export that track alone."
    )


def _blocks(parts: list[FileSlice], header: Header, track: int) -> Generator[_Block]:
    """Yield the track's samples, all at the rate with which it begins."""
    rate = 0
    for part in parts:
        with _open(part, header) as container, closing(_frames(container, track, header)) as decoded:
            for (_, layout, frame_rate), frames in groupby(decoded, _sample_format):
                rate = rate or frame_rate
                converter = av.AudioResampler("flt", layout, rate, frame_size=_BLOCK_SAMPLES)
                for frame in frames:
                    yield from map(_to_block, converter.resample(frame))
                yield from map(_to_block, converter.resample(None))


def _sample_format(frame: av.AudioFrame) -> tuple[str, av.AudioLayout, int]:
    return frame.format.name, frame.layout, frame.sample_rate


def _to_block(frame: av.AudioFrame) -> _Block:
    return _Block(frame.to_ndarray().reshape(frame.samples, -1), frame.sample_rate)


def _frames(container: av.container.InputContainer, track: int, header: Header) -> Generator[av.AudioFrame]:
    """Yield the decoded frames. A gap would shift every later turn, so a packet may fail only at either end."""
    tracks = _audio_tracks(container)
    if track >= len(tracks):
        raise BadAudioError("joins files with different numbers of audio tracks. Export the sound as WAV.")
    if header.demuxer == "flac":  # Only its checksum shows that the last frame is incomplete.
        tracks[track].codec_context.options = {"err_detect": "crccheck+explode"}
    seconds, failed, incomplete = 0.0, False, False
    for packet in container.demux(tracks[track]):
        if packet.size:
            if failed:
                raise BadAudioError(f"is damaged: it cannot be decoded at {seconds:.1f} s. Copy or export it again.")
            incomplete = packet.is_corrupt
        try:
            frames = packet.decode()
        except av.FFmpegError:
            failed = seconds > 0
            continue
        for frame in frames:
            seconds += frame.samples / frame.sample_rate
            frame.pts = None
            yield frame
    if header.size_unknown and (failed or incomplete):
        raise TruncatedError(f"it ends within a packet, after {seconds:.1f} s")
