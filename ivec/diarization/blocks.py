"""Turns a recording's speech into cepstra, and cuts it into short blocks, each of which is given to one voice."""

from typing import NamedTuple

import numpy as np

from ivec.audio.vad import run_bounds
from ivec.diarization.frames import BANK, Frames
from ivec.frontends.acoustic.mel import cepstral_basis

CEPSTRA = 30
BLOCK_FRAMES = 20


class Blocks(NamedTuple):
    """The speech of one channel, without its pauses."""

    cepstra: np.ndarray
    """The cepstra of the frames that hold speech, less their mean, of shape (frames, CEPSTRA)."""
    pitch: np.ndarray
    """The pitch of the same frames, as in `Frames`."""
    edges: np.ndarray
    """Block b has the rows `edges[b]:edges[b + 1]` of those two arrays."""
    starts: np.ndarray
    """The frame of the recording at which each block begins."""

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.edges)

    @property
    def stops(self) -> np.ndarray:
        return self.starts + self.sizes


def cut_blocks(frames: Frames, speech: np.ndarray) -> Blocks:
    """Cut each stretch of speech into equal blocks of about BLOCK_FRAMES."""
    starts, stops = run_bounds(speech)
    lengths = stops - starts
    counts = np.maximum(np.round(lengths / BLOCK_FRAMES), 1).astype(np.int64)
    stretch = np.repeat(np.arange(len(starts)), counts)
    place_in_stretch = np.arange(len(stretch)) - (np.cumsum(counts) - counts)[stretch]
    offsets = place_in_stretch * lengths[stretch] // counts[stretch]
    edges = np.append((np.cumsum(lengths) - lengths)[stretch] + offsets, lengths.sum())

    cepstra = frames.log_mel[speech] @ cepstral_basis(BANK.bins, CEPSTRA, False)[1:]
    cepstra -= cepstra.sum(axis=0, dtype=np.float64) / max(len(cepstra), 1)
    return Blocks(cepstra, frames.pitch[speech], edges, starts[stretch] + offsets)
