"""Kaldi's frames, power spectrum and mel filters, computed for eight frames at a time, one per vector lane."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ivec.frontends.acoustic.mel import FRAME_SECONDS, SHIFT_SECONDS, MelBank
from ivec.models._kernels.compiler import kernel
from ivec.models._kernels.simd import load, splat, store

PRE_EMPHASIS = 0.97
SAMPLE_SCALE = 32768  # Kaldi's floors assume 16-bit integers.
WIDTH = 8
COMPLEX = 2 * WIDTH  # The real parts come first, and then the imaginary parts.
BLOCK = 8 * WIDTH


class SpectrumPlan(NamedTuple):
    """The tables that the kernels need for one sample rate and filter bank."""

    shift: int
    window: np.ndarray
    positions: np.ndarray
    """Each windowed sample goes to this place. Even and odd ones form a complex signal, in bit-reversed order."""
    twiddles: np.ndarray
    filters: np.ndarray
    supports: np.ndarray
    """Each filter is zero outside this start and stop."""
    teager: bool


def frame_count(samples: int, rate: int, frame_length: int | None = None) -> int:
    """Count the whole frames in so many samples, as Kaldi does with `--snip-edges=true`."""
    return max(0, 1 + (samples - (frame_length or int(rate * FRAME_SECONDS))) // int(rate * SHIFT_SECONDS))


@cache
def _plan(bank: MelBank, teager: bool) -> SpectrumPlan:
    length, half = bank.frame_length, bank.spectrum_size
    bits = half.bit_length() - 1
    reversed_bits = np.array([int(f"{index:0{bits}b}"[::-1], 2) for index in range(half)])
    angles = np.pi * np.arange(half) / half
    filters = bank.filters()
    first = (filters > 0).argmax(axis=1)
    return SpectrumPlan(
        shift=bank.hop_length,
        window=(np.hamming(length) if teager else np.hanning(length) ** 0.85).astype(np.float32),
        positions=(2 * reversed_bits[:, None] + np.arange(2)).ravel() * WIDTH,
        twiddles=np.stack([np.cos(angles), -np.sin(angles)], axis=1).astype(np.float32),
        filters=filters.astype(np.float32),
        supports=np.stack([first, first + (filters > 0).sum(axis=1)], axis=1),
        teager=teager,
    )


@kernel
def _window(columns: np.ndarray, offsets: np.ndarray, lane: int, plan: SpectrumPlan, signal: np.ndarray) -> object:
    """Remove the mean, pre-emphasise and window into `signal`. Return the energy before pre-emphasis."""
    length = len(plan.window)
    total = energy = splat(0, WIDTH)
    for index in range(length):
        total = total + load(columns, offsets[index] + lane, WIDTH)
    mean = total * splat(1 / length, WIDTH)
    previous = load(columns, lane, WIDTH) - mean
    for index in range(length):
        sample = load(columns, offsets[index] + lane, WIDTH) - mean
        energy = energy + sample * sample
        emphasised = sample - splat(PRE_EMPHASIS, WIDTH) * previous
        store(signal, plan.positions[index], emphasised * splat(plan.window[index], WIDTH))
        previous = sample
    for index in range(length, len(plan.positions)):
        store(signal, plan.positions[index], splat(0, WIDTH))
    return energy


@kernel
def _fourier(signal: np.ndarray, twiddles: np.ndarray) -> None:
    """Compute in place the complex FFT of a signal in bit-reversed order, in passes of radix 4."""
    size = len(twiddles)
    span = 1
    if size & 0x55555555 == 0:  # The size is not a power of 4, so one pass of radix 2 comes first.
        for at in range(0, COMPLEX * size, 2 * COMPLEX):
            even, odd = load(signal, at, COMPLEX), load(signal, at + COMPLEX, COMPLEX)
            store(signal, at, even + odd)
            store(signal, at + COMPLEX, even - odd)
        span = 2
    while span < size:
        step = COMPLEX * span
        for phase in range(span):
            turn = phase * (size // (2 * span))
            cos1, sin1 = splat(twiddles[turn, 0], WIDTH), splat(twiddles[turn, 1], WIDTH)
            cos2, sin2 = splat(twiddles[2 * turn, 0], WIDTH), splat(twiddles[2 * turn, 1], WIDTH)
            cos3, sin3 = cos1 * cos2 - sin1 * sin2, cos1 * sin2 + sin1 * cos2
            for at in range(COMPLEX * phase, COMPLEX * size, 4 * step):
                real, imag = load(signal, at + step, WIDTH), load(signal, at + step + WIDTH, WIDTH)
                real2, imag2 = real * cos2 - imag * sin2, real * sin2 + imag * cos2
                real, imag = load(signal, at + 2 * step, WIDTH), load(signal, at + 2 * step + WIDTH, WIDTH)
                real1, imag1 = real * cos1 - imag * sin1, real * sin1 + imag * cos1
                real, imag = load(signal, at + 3 * step, WIDTH), load(signal, at + 3 * step + WIDTH, WIDTH)
                real3, imag3 = real * cos3 - imag * sin3, real * sin3 + imag * cos3
                real, imag = load(signal, at, WIDTH), load(signal, at + WIDTH, WIDTH)
                store(signal, at, (real + real2) + (real1 + real3))
                store(signal, at + WIDTH, (imag + imag2) + (imag1 + imag3))
                store(signal, at + step, (real - real2) + (imag1 - imag3))
                store(signal, at + step + WIDTH, (imag - imag2) - (real1 - real3))
                store(signal, at + 2 * step, (real + real2) - (real1 + real3))
                store(signal, at + 2 * step + WIDTH, (imag + imag2) - (imag1 + imag3))
                store(signal, at + 3 * step, (real - real2) - (imag1 - imag3))
                store(signal, at + 3 * step + WIDTH, (imag - imag2) + (real1 - real3))
        span *= 4


@kernel
def _power(signal: np.ndarray, twiddles: np.ndarray, power: np.ndarray) -> None:
    """Compute a real signal's power from the FFT of its even and odd samples. Bin 0, which no filter uses, is left."""
    size = len(twiddles)
    for low in range(1, size // 2 + 1):
        high = size - low
        low_real, low_imag = load(signal, COMPLEX * low, WIDTH), load(signal, COMPLEX * low + WIDTH, WIDTH)
        high_real, high_imag = load(signal, COMPLEX * high, WIDTH), load(signal, COMPLEX * high + WIDTH, WIDTH)
        even_real, even_imag = low_real + high_real, low_imag - high_imag
        odd_real, odd_imag = low_imag + high_imag, high_real - low_real
        cos, sin = splat(twiddles[low, 0], WIDTH), splat(twiddles[low, 1], WIDTH)
        turned_real, turned_imag = odd_real * cos - odd_imag * sin, odd_real * sin + odd_imag * cos
        real, imag = even_real + turned_real, even_imag + turned_imag
        store(power, WIDTH * low, (real * real + imag * imag) * splat(0.25, WIDTH))
        real, imag = even_real - turned_real, even_imag - turned_imag
        store(power, WIDTH * high, (real * real + imag * imag) * splat(0.25, WIDTH))


@kernel
def _teager(signal: np.ndarray, power: np.ndarray, magnitudes: np.ndarray) -> None:
    """Replace the power by the size of Teager's operator along frequency: |x[k]² - x[k-1] x[k+1]| of magnitudes x."""
    for index in range(len(power)):
        magnitudes[index] = np.sqrt(power[index])
    for lane in range(WIDTH):  # The FFT's first value holds both bin 0 and the Nyquist bin.
        magnitudes[lane] = abs(signal[lane] + signal[WIDTH + lane])
        magnitudes[len(power) + lane] = abs(signal[lane] - signal[WIDTH + lane])
    inner, above = power[WIDTH:], magnitudes[2 * WIDTH :]
    for index in range(len(inner)):
        inner[index] = abs(inner[index] - magnitudes[index] * above[index])


@kernel
def _energies(samples: np.ndarray, plan: SpectrumPlan, out: np.ndarray) -> None:
    length, shift, frames = len(plan.window), plan.shift, out.shape[1]
    # With the samples in columns of one shift, the same sample of neighbouring frames lies side by side.
    depth = BLOCK + (length - 1) // shift
    columns = np.zeros((shift, depth), np.float32)
    offsets = np.empty(length, np.int64)
    for index in range(length):
        offsets[index] = index % shift * depth + index // shift
    signal = np.empty(len(plan.positions) * WIDTH, np.float32)
    power = np.zeros(len(plan.twiddles) * WIDTH, np.float32)
    magnitudes = np.empty(len(power) + WIDTH, np.float32)
    for first in range(0, frames, BLOCK):
        for column in range(depth):
            hop = samples[(first + column) * shift : (first + column + 1) * shift]
            for index in range(len(hop)):
                columns[index, column] = hop[index] * np.float32(SAMPLE_SCALE)
        for lane in range(0, min(BLOCK, frames - first), WIDTH):
            store(out, first + lane, _window(columns, offsets, lane, plan, signal))
            _fourier(signal, plan.twiddles)
            _power(signal, plan.twiddles, power)
            if plan.teager:
                _teager(signal, power, magnitudes)
            for band in range(len(plan.filters)):
                total = splat(0, WIDTH)
                for index in range(plan.supports[band, 0], plan.supports[band, 1]):
                    total = total + splat(plan.filters[band, np.uintp(index)], WIDTH) * load(
                        power, WIDTH * index, WIDTH
                    )
                store(out, (band + 1) * frames + first + lane, total)


def log_energies(samples: np.ndarray, bank: MelBank, *, teager: bool = False) -> np.ndarray:
    """Return the log energy of each frame and then of each mel filter, as (frames, 1 + bins)."""
    frames = frame_count(len(samples), bank.rate, bank.frame_length)
    energies = np.empty((1 + bank.bins, math.ceil(frames / WIDTH) * WIDTH), np.float32)
    _energies(np.ascontiguousarray(samples, np.float32), _plan(bank, teager), energies)
    np.maximum(energies, np.finfo(np.float32).eps, out=energies)
    return np.log(energies, out=energies)[:, :frames].T
