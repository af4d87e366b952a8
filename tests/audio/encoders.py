"""Writes a test signal in the formats of phones, browsers, dictaphones and video calls."""

import io

import av
import numpy as np
import soundfile

RATE = 16000
SECONDS = 2


def sweep(rate=RATE, start_hz=200):
    """Return a rising tone, which lossy codecs keep well and in which any shift in time shows."""
    time = np.arange(SECONDS * rate) / rate
    return (0.3 * np.sin(2 * np.pi * (start_hz + 200 * time) * time)).astype(np.float32)


class _Pipe:
    """An output in which the muxer cannot go back to write a length."""

    def __init__(self, buffer):
        self.write = buffer.write


def encoded(container, codec, *, tracks=None, rate=RATE, layout="mono", video=False, piped=False, **options):
    """Return the bytes of a file that FFmpeg wrote. Every channel of a track has the same samples."""
    buffer, channels = io.BytesIO(), len(av.AudioLayout(layout).channels)
    with av.open(_Pipe(buffer) if piped else buffer, "w", format=container, options=options) as output:
        picture = output.add_stream("mpeg4", rate=5, width=32, height=32) if video else None
        signals = [sweep(rate)] if tracks is None else tracks
        streams = [output.add_stream(codec, rate=rate, layout=layout) for _ in signals]
        for stream in streams:
            stream.codec_context.bit_rate = 48000 * channels
        if picture:
            for _ in range(5 * SECONDS):
                output.mux(picture.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
            output.mux(picture.encode(None))
        for stream, samples in zip(streams, signals, strict=True):
            interleaved = np.repeat(samples, channels)[None]
            frame = av.AudioFrame.from_ndarray(interleaved, format="flt", layout=layout)
            frame.sample_rate, frame.pts = rate, 0
            output.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()


def written(container, subtype=None, samples=None, rate=RATE, **options):
    """Return the bytes of a file that libsndfile wrote."""
    buffer = io.BytesIO()
    soundfile.write(buffer, sweep(rate) if samples is None else samples, rate, subtype, format=container, **options)
    return buffer.getvalue()


def amr(frames):
    """Return an AMR file of 20 ms frames at 12.2 kbit/s, with random parameters: PyAV has no encoder for it."""
    rng = np.random.default_rng(0)
    return b"#!AMR\n" + b"".join(b"\x3c" + rng.bytes(31) for _ in range(frames))


def id3_tag(contents):
    size = bytes(len(contents) >> shift & 127 for shift in (21, 14, 7, 0))
    return b"ID3\3\0\0" + size + contents
