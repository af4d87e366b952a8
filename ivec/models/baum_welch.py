"""Baum-Welch statistics of splices. They are too large to keep, so each pass remakes them from sparse posteriors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import NamedTuple, Protocol

import numpy as np

from ivec.models._kernels.compiler import kernel
from ivec.models.alignment import FramePosteriors
from ivec.models.sizes import BATCH_SPLICES
from ivec.parallel import for_slices, map_shards, thread_map

CHUNK_SPLICES = 64
COMPONENTS_PER_TASK = 64


class Chunk(Protocol):
    """At most CHUNK_SPLICES splices, whose frames are loaded only when needed."""

    @property
    def spans(self) -> np.ndarray:
        """(splices, 2): the first frame of each, and the one after its last."""

    def load(self) -> tuple[np.ndarray, FramePosteriors]: ...


class MemoryChunk(NamedTuple):
    spans: np.ndarray
    frames: np.ndarray
    alignment: FramePosteriors

    def load(self) -> tuple[np.ndarray, FramePosteriors]:
        return self.frames, self.alignment


def cut_spans(spans: np.ndarray) -> list[np.ndarray]:
    return [spans[at : at + CHUNK_SPLICES] for at in range(0, len(spans), CHUNK_SPLICES)]


def memory_chunks(frames: np.ndarray, alignment: FramePosteriors, spans: np.ndarray) -> list[MemoryChunk]:
    return [MemoryChunk(part, frames, alignment) for part in cut_spans(spans)]


@kernel
def _scatter(
    frames: np.ndarray,
    alignment: FramePosteriors,
    spans: np.ndarray,
    means: np.ndarray,
    first: int,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    starts, components, posteriors = alignment
    dims = frames.shape[1]
    frame = np.zeros(-(-(dims + 1) // 8) * 8, np.float32)  # whole vectors; the last lane counts
    frame[-1] = 1
    sums = np.zeros((len(means), len(frame)), np.float32)
    for splice in range(len(spans)):
        # Sums are taken about the splice's first frame, so that a large offset costs no precision.
        origin = frames[spans[splice, 0]]
        for row in range(spans[splice, 0], spans[splice, 1]):
            if starts[row] == starts[row + 1]:
                continue
            for dim in range(dims):
                frame[dim] = frames[np.uintp(row), dim] - origin[dim]
            for entry in range(starts[row], starts[row + 1]):
                component, posterior = components[np.uintp(entry)], posteriors[np.uintp(entry)]
                for dim in range(len(frame)):
                    sums[component, dim] += posterior * frame[dim]
        for component in range(len(means)):
            count = counts[first + splice, component] = sums[component, -1]
            if count:
                for dim in range(dims):
                    out[component, first + splice, dim] = sums[component, dim] + count * (
                        origin[dim] - means[component, dim]
                    )
                for dim in range(len(frame)):
                    sums[component, dim] = 0


@kernel
def _gather(rows: np.ndarray, scales: np.ndarray, out: np.ndarray) -> np.ndarray:
    """The rows whose scale is not zero, scaled."""
    filled = 0
    for row in range(len(scales)):
        if scales[row]:
            for column in range(out.shape[1]):
                out[filled, column] = rows[row, column] * scales[row]
            filled += 1
    return out[:filled]


@kernel
def _project(first_order: np.ndarray, scales: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    splices, dims = scales.shape[1], first_order.shape[2]
    total = np.zeros((splices, matrices.shape[2]), np.float32)
    gathered, products = np.empty((splices, dims), np.float32), np.empty_like(total)
    for component in range(len(scales)):
        present = _gather(first_order[component], scales[component], gathered)
        if len(present):
            np.dot(present, matrices[component], products[: len(present)])
        taken = 0
        for splice in range(splices):
            if scales[component, splice]:
                for column in range(total.shape[1]):
                    total[splice, column] += products[taken, column]
                taken += 1
    return total


@kernel
def _correlate(first_order: np.ndarray, scales: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    splices, dims = scales.shape[1], first_order.shape[2]
    gathered, partners, product = np.empty((splices, dims), np.float32), np.empty_like(vectors), np.empty_like(out[0])
    for component in range(len(scales)):
        present = _gather(first_order[component], scales[component], gathered)
        taken = 0
        for splice in range(splices):
            if scales[component, splice]:
                for column in range(vectors.shape[1]):
                    partners[taken, column] = vectors[splice, column]
                taken += 1
        if taken:
            np.dot(present.T, partners[:taken], product)
            for dim in range(dims):
                for column in range(vectors.shape[1]):
                    out[component, dim, column] += product[dim, column]


class BaumWelchStats(NamedTuple):
    counts: np.ndarray
    """(splices, components): N."""
    first_order: np.ndarray
    """(components, splices or more, dims): F, about the model's means. Undefined where the count is zero."""
    scales: np.ndarray
    """(components, splices): a factor on F in the products below, zero where the count is."""

    def project(self, matrices: np.ndarray, onto: np.ndarray | None = None) -> np.ndarray:
        """(splices, rank): the sum over components of F times the component's (dims, rank) matrix, added to `onto`."""

        def project(first: int) -> np.ndarray:
            part = slice(first, first + COMPONENTS_PER_TASK)
            return _project(self.first_order[part], self.scales[part], matrices[part])

        parts = thread_map(project, range(0, len(matrices), COMPONENTS_PER_TASK))
        return reduce(iadd, parts, next(parts) if onto is None else onto)

    def correlate(self, vectors: np.ndarray, out: np.ndarray) -> None:
        """Add to each component's (dims, rank) matrix the sum over splices of F times the splice's vector."""
        for_slices(
            lambda part: _correlate(self.first_order[part], self.scales[part], vectors, out[part]),
            len(out),
            COMPONENTS_PER_TASK,
        )


def batches(chunks: Sequence[Chunk], means: np.ndarray) -> Iterator[BaumWelchStats]:
    """The statistics of all splices, in order. Each batch overwrites the one before."""
    room = min(BATCH_SPLICES, sum(len(chunk.spans) for chunk in chunks))
    counts, first_order = (
        np.empty((room, len(means)), np.float32),
        np.empty((len(means), room, means.shape[1]), np.float32),
    )
    means = means.astype(np.float32)

    def fill(placed: tuple[Chunk, int]) -> None:
        chunk, at = placed
        _scatter(*chunk.load(), chunk.spans, means, at, counts, first_order)

    placed: list[tuple[Chunk, int]] = []
    filled = 0
    for index, chunk in enumerate(chunks):
        placed.append((chunk, filled))
        filled += len(chunk.spans)
        if index + 1 == len(chunks) or filled + len(chunks[index + 1].spans) > room:
            list(thread_map(fill, placed))
            yield BaumWelchStats(counts[:filled], first_order, (counts[:filled].T > 0).astype(np.float32, order="C"))
            placed, filled = [], 0


@dataclass(frozen=True)
class Totals:
    """Per component, over all splices. They depend on the alignment alone, so one pass serves every iteration."""

    splices: int
    counts: np.ndarray
    means: np.ndarray
    scatter: np.ndarray
    """(components, dims, dims): S, about `means`."""


@kernel
def _add_moments(
    frames: np.ndarray, alignment: FramePosteriors, cover: np.ndarray, means: np.ndarray, out: np.ndarray
) -> None:
    """Each component's weighted sum of [x, 1][x, 1]ᵀ, as one matrix product over the frames that it has."""
    starts, components, posteriors = alignment
    dims = frames.shape[1]
    ends = np.zeros(len(means) + 1, np.int64)
    for entry in range(starts[0], starts[-1]):
        ends[components[entry] + 1] += 1
    gathered = np.empty((ends.max(), dims + 1), np.float32)
    ends = np.cumsum(ends)
    rows, roots = np.empty(ends[-1], np.uint32), np.empty(ends[-1], np.float32)
    for row in range(len(frames)):
        for entry in range(starts[row], starts[row + 1]):
            at = ends[components[entry]]
            rows[at], roots[at] = row, np.sqrt(posteriors[entry] * cover[row])
            ends[components[entry]] += 1
    start = 0
    for component in range(len(means)):
        count = ends[component] - start
        for index in range(count):
            row, root = rows[start + index], roots[start + index]
            for dim in range(dims):
                gathered[index, dim] = (frames[row, dim] - means[component, dim]) * root
            gathered[index, dims] = root
        if count:
            product = np.dot(gathered[:count].T, gathered[:count])
            for left in range(dims + 1):
                for right in range(dims + 1):
                    out[component, left, right] += product[left, right]
        start += count


def _moments(means: np.ndarray, chunks: Sequence[Chunk]) -> np.ndarray:
    moments = np.zeros((len(means), means.shape[1] + 1, means.shape[1] + 1), np.float32)
    for chunk in chunks:
        frames, alignment = chunk.load()
        start, stop = chunk.spans.min(), chunk.spans.max()
        # A frame counts once for each splice that holds it.
        opened, closed = (np.bincount(edge - start, minlength=stop - start + 1) for edge in chunk.spans.T)
        cover = np.cumsum(opened - closed).astype(np.float32)
        _add_moments(
            frames[start:stop], alignment._replace(starts=alignment.starts[start : stop + 1]), cover, means, moments
        )
    return moments


def totals(chunks: Sequence[Chunk], centres: np.ndarray) -> Totals:
    """`centres` are rough means, such as the UBM's; sums about them are safe in float32."""
    centres = centres.astype(np.float32)
    moments = np.zeros((len(centres), centres.shape[1] + 1, centres.shape[1] + 1))
    for part in map_shards(_moments, centres, [chunks[at : at + 4] for at in range(0, len(chunks), 4)]):
        moments += part
    counts, sums = moments[:, -1, -1], moments[:, -1, :-1]
    shifts = sums / np.maximum(counts, 1e-10)[:, None]
    scatter = moments[:, :-1, :-1] - sums[:, :, None] * shifts[:, None, :]
    # A margin for float32's rounding, which could leave a constant or repeated dimension a negative variance.
    diagonal = np.arange(centres.shape[1])
    scatter[:, diagonal, diagonal] += 2e-5 * moments[:, diagonal, diagonal]
    return Totals(sum(len(chunk.spans) for chunk in chunks), counts.copy(), centres + shifts, scatter)
