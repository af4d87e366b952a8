"""The Baum-Welch statistics of splices (Nasir et al., 2016, section 4.5).

With the posterior γ_tc of Gaussian c for frame x_t, a splice has the zeroth- and first-order statistics

    N_c = Σ_t γ_tc,        F_c = Σ_t γ_tc (x_t - m_c).

They are too large to keep for a whole corpus, so each pass computes them again from the sparse posteriors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple, Protocol

import numpy as np

from ivec.models._kernels.compiler import kernel
from ivec.models._kernels.halves import as_float, for_kernels
from ivec.models.alignment import FramePosteriors
from ivec.models.sizes import BATCH_SPLICES
from ivec.parallel import for_slices, map_shards, thread_map

CHUNK_SPLICES = 64
COMPONENTS_PER_TASK = 64
_CHUNKS_PER_TASK = 4


class Chunk(Protocol):
    """A run of at most CHUNK_SPLICES splices, whose frames are loaded only when they are needed."""

    @property
    def spans(self) -> np.ndarray:
        """The first frame of each splice and the frame after its last, of shape (splices, 2)."""

    def load(self) -> tuple[np.ndarray, FramePosteriors]:
        """Return the frames that `spans` refers to, and their posteriors. Both may be float16."""


def _load_for_kernels(chunk: Chunk) -> tuple[np.ndarray, FramePosteriors]:
    frames, alignment = chunk.load()
    return for_kernels(frames), alignment._replace(posteriors=for_kernels(alignment.posteriors))


class MemoryChunk(NamedTuple):
    """A chunk whose frames are in memory already."""

    spans: np.ndarray
    frames: np.ndarray
    alignment: FramePosteriors

    def load(self) -> tuple[np.ndarray, FramePosteriors]:
        return self.frames, self.alignment


def cut_spans(spans: np.ndarray) -> list[np.ndarray]:
    """Cut the spans of splices into those of chunks."""
    return [spans[start : start + CHUNK_SPLICES] for start in range(0, len(spans), CHUNK_SPLICES)]


def memory_chunks(frames: np.ndarray, alignment: FramePosteriors, spans: np.ndarray) -> list[MemoryChunk]:
    """Return the chunks of one session's splices."""
    return [MemoryChunk(part, frames, alignment) for part in cut_spans(spans)]


@kernel
def _splice_stats(
    frames: np.ndarray,
    alignment: FramePosteriors,
    spans: np.ndarray,
    means: np.ndarray,
    first: int,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write N into `counts` and F into `out` for each splice, from the row `first` on."""
    starts, components, posteriors = alignment
    dims = frames.shape[1]
    # A frame is padded to whole SIMD vectors. Its last lane is 1, and so sums to the count.
    frame = np.zeros(8 * ceil((dims + 1) / 8), np.float32)
    frame[-1] = 1
    sums, origin = np.zeros((len(means), len(frame)), np.float32), np.empty(dims, np.float32)
    for splice in range(len(spans)):
        # Sums are taken about the splice's first frame, so that a large offset costs no precision.
        for dim in range(dims):
            origin[dim] = as_float(frames[spans[splice, 0], dim])
        for row in range(spans[splice, 0], spans[splice, 1]):
            if starts[row] == starts[row + 1]:
                continue
            for dim in range(dims):
                frame[dim] = as_float(frames[np.uintp(row), dim]) - origin[dim]
            for entry in range(starts[row], starts[row + 1]):
                component, posterior = components[np.uintp(entry)], as_float(posteriors[np.uintp(entry)])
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
    """Copy the rows whose scale is not zero into `out`, scaled, and return them."""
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
    """The statistics of one batch of splices."""

    counts: np.ndarray
    """N, of shape (splices, components)."""
    first_order: np.ndarray
    """F, of shape (components, splices or more, dims). It is undefined where the count is zero."""
    scales: np.ndarray
    """A factor on F in the products below, of shape (components, splices). It is zero where the count is."""

    def of_components(self, components: slice) -> BaumWelchStats:
        return BaumWelchStats(self.counts[:, components], self.first_order[components], self.scales[components])

    def project(self, matrices: np.ndarray, onto: np.ndarray | None = None) -> np.ndarray:
        """Return Σ_c F_c M_c for each splice, where M_c has the shape (dims, rank). The sum is added to `onto`."""

        def project(first: int) -> np.ndarray:
            part = slice(first, first + COMPONENTS_PER_TASK)
            return _project(self.first_order[part], self.scales[part], matrices[part])

        parts = thread_map(project, range(0, len(matrices), COMPONENTS_PER_TASK))
        total = next(parts) if onto is None else onto
        for part in parts:
            total += part
        return total

    def correlate(self, vectors: np.ndarray, out: np.ndarray) -> None:
        """Add to each component's (dims, rank) matrix the sum over splices of F times the splice's vector."""
        for_slices(
            lambda part: _correlate(self.first_order[part], self.scales[part], vectors, out[part]),
            len(out),
            COMPONENTS_PER_TASK,
        )


def batches(chunks: Sequence[Chunk], means: np.ndarray) -> Iterator[BaumWelchStats]:
    """Yield the statistics of all splices about `means`, in order. Each batch overwrites the one before."""
    capacity = min(BATCH_SPLICES, sum(len(chunk.spans) for chunk in chunks))
    counts = np.empty((capacity, len(means)), np.float32)
    first_order = np.empty((len(means), capacity, means.shape[1]), np.float32)
    means = means.astype(np.float32)

    def fill(chunk_and_row: tuple[Chunk, int]) -> None:
        chunk, first_row = chunk_and_row
        _splice_stats(*_load_for_kernels(chunk), chunk.spans, means, first_row, counts, first_order)

    pending: list[tuple[Chunk, int]] = []
    filled = 0
    for index, chunk in enumerate(chunks):
        pending.append((chunk, filled))
        filled += len(chunk.spans)
        if index + 1 == len(chunks) or filled + len(chunks[index + 1].spans) > capacity:
            list(thread_map(fill, pending))
            yield BaumWelchStats(counts[:filled], first_order, (counts[:filled].T > 0).astype(np.float32, order="C"))
            pending, filled = [], 0


@dataclass(frozen=True)
class ComponentStats:
    """The statistics of each Gaussian over all splices. One pass computes them for every EM iteration."""

    splices: int
    counts: np.ndarray
    means: np.ndarray
    scatter: np.ndarray
    """The second-order statistics S about `means`, of shape (components, dims, dims)."""


@kernel
def _add_moments(
    frames: np.ndarray, alignment: FramePosteriors, splices_per_frame: np.ndarray, means: np.ndarray, out: np.ndarray
) -> None:
    """Add each Gaussian's weighted sum of [x, 1][x, 1]ᵀ, as one matrix product over its frames."""
    starts, components, posteriors = alignment
    dims = frames.shape[1]
    # A counting sort groups the entries by their Gaussian.
    ends = np.zeros(len(means) + 1, np.int64)
    for row in range(len(frames)):
        if splices_per_frame[row]:
            for entry in range(starts[row], starts[row + 1]):
                ends[components[entry] + 1] += 1
    gathered = np.empty((ends.max(), dims + 1), np.float32)
    ends = np.cumsum(ends)
    rows, roots = np.empty(ends[-1], np.uint32), np.empty(ends[-1], np.float32)
    for row in range(len(frames)):
        for entry in range(starts[row], starts[row + 1] if splices_per_frame[row] else 0):
            at = ends[components[entry]]
            rows[at], roots[at] = row, np.sqrt(as_float(posteriors[entry]) * splices_per_frame[row])
            ends[components[entry]] += 1
    start = 0
    for component in range(len(means)):
        count = ends[component] - start
        for index in range(count):
            row, root = rows[start + index], roots[start + index]
            for dim in range(dims):
                gathered[index, dim] = (as_float(frames[row, dim]) - means[component, dim]) * root
            gathered[index, dims] = root
        if count:
            product = np.dot(gathered[:count].T, gathered[:count])
            for left in range(dims + 1):
                for right in range(dims + 1):
                    out[component, left, right] += product[left, right]
        start += count


def _chunk_moments(means: np.ndarray, chunks: Sequence[Chunk]) -> np.ndarray:
    moments = np.zeros((len(means), means.shape[1] + 1, means.shape[1] + 1), np.float32)
    for chunk in chunks:
        frames, alignment = _load_for_kernels(chunk)
        start, stop = chunk.spans.min(), chunk.spans.max()
        # A frame counts once for each splice that holds it.
        opened = np.bincount(chunk.spans[:, 0] - start, minlength=stop - start + 1)
        closed = np.bincount(chunk.spans[:, 1] - start, minlength=stop - start + 1)
        splices_per_frame = np.cumsum(opened - closed).astype(np.float32)
        alignment = alignment._replace(starts=alignment.starts[start : stop + 1])
        _add_moments(frames[start:stop], alignment, splices_per_frame, means, moments)
    return moments


def component_stats(chunks: Sequence[Chunk], centres: np.ndarray) -> ComponentStats:
    """Sum over all splices. `centres` are rough means, such as the UBM's, about which float32 is exact enough."""
    centres = centres.astype(np.float32)
    moments = np.zeros((len(centres), centres.shape[1] + 1, centres.shape[1] + 1))
    tasks = [chunks[start : start + _CHUNKS_PER_TASK] for start in range(0, len(chunks), _CHUNKS_PER_TASK)]
    for part in map_shards(_chunk_moments, centres, tasks):
        moments += part
    counts, sums = moments[:, -1, -1], moments[:, -1, :-1]
    shifts = sums / np.maximum(counts, 1e-10)[:, None]
    scatter = moments[:, :-1, :-1] - sums[:, :, None] * shifts[:, None, :]
    # Without this margin, rounding could give a constant or repeated dimension a negative variance.
    diagonal = np.arange(centres.shape[1])
    scatter[:, diagonal, diagonal] += 2e-5 * moments[:, diagonal, diagonal]
    return ComponentStats(sum(len(chunk.spans) for chunk in chunks), counts.copy(), centres + shifts, scatter)
