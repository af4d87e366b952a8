"""Speaker diarization, from a recording to its turns.

1. Measure the spectrum and the pitch every 10 ms (`frames.py`).
2. If each speaker has a channel, the channels give the turns (`channels.py`).
3. Otherwise find the speech (`speech.py`), and cut it into blocks of 0.2 s (`blocks.py`).
4. Split the blocks into two voices, and split those again, for as long as the halves sound like two people
   (`voices.py`, on the UBM and T of `diarizer.py`).
5. Join the blocks into turns, and mark the overlap at changes of speaker (`turns.py`).
"""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ivec.audio.reading import probe
from ivec.audio.source import AudioSource, Channel
from ivec.diarization import SHORTEST_SECONDS
from ivec.diarization.blocks import Blocks, cut_blocks
from ivec.diarization.channels import distinct_channels, speech_by_channel
from ivec.diarization.diarizer import Diarizer
from ivec.diarization.frames import FRAMES_PER_SECOND, Frames, opening_frames, read_frames
from ivec.diarization.joining import join_parts
from ivec.diarization.profiles import Profile, distances
from ivec.diarization.speech import covered, find_speech
from ivec.diarization.turns import Diarization, turns_of_blocks
from ivec.diarization.voices import FEWEST_BLOCKS, Division, Evidence, refine, split_in_two
from ivec.parallel import serial_blas

MOST_VOICES = 8
LONGEST_PART_SECONDS = 3 * 3600
"""A longer recording is diarized in equal parts, so that memory does not grow with its length."""

# These are values of d′, the separation of two voices.
DOUBTFUL_SEPARATION = 2.0
SECOND_VOICE_SEPARATIONS = {1: 4.5, 2: 2.9, 6: 2.5}
"""The fewer the changes of voice, the more is needed, because one person may sound different after moving or tiring."""
FURTHER_VOICE_SEPARATION, SAME_PITCH_SEPARATION, SAME_PITCH_OCTAVES = 3.7, 4.4, 0.15
"""A third person is rarer in an interview than a participant who changes their voice."""
LEAST_PROFILE_DISTANCE = 0.2
"""A change of microphone or of seat can separate one person's speech too, but leaves the profile much as it was."""
CLEAR_POSTERIOR = 0.95
FEWEST_PROFILE_FRAMES = 100


def diarize(diarizer: Diarizer, recording: AudioSource, *, channel: Channel = "mix", speakers: int = 0) -> Diarization:
    """Find who speaks when.

    Parameters
    ----------
    diarizer : Diarizer
        Its interviewers play no part here; `roles.assign_roles` uses them.
    recording : AudioSource
    channel : int or "mix"
        With "mix", the channels tell the speakers apart if they can. A number reads that channel alone.
    speakers : int
        The number of people who speak. With 0, it is decided from the recording.

    Returns
    -------
    Diarization
    """
    duration = probe(recording, channel).duration
    count = math.ceil(duration / LONGEST_PART_SECONDS)
    with serial_blas:
        if count == 1:
            return _diarize_part(diarizer, recording, channel, speakers, 0, math.inf)
        seconds = math.ceil(duration / count)
        # Not everybody need speak in every part, so each part counts its own voices.
        in_part = 1 if speakers == 1 else 0
        starts = range(0, count * seconds, seconds)
        parts = [(start, _diarize_part(diarizer, recording, channel, in_part, start, seconds)) for start in starts]
        return join_parts(parts, speakers)


def _diarize_part(
    diarizer: Diarizer, recording: AudioSource, channel: Channel, speakers: int, start: float, seconds: float
) -> Diarization:
    if channel == "mix" and recording.channel is None and speakers != 1:
        channels = [read_frames(recording, one, start=start, seconds=seconds) for one in distinct_channels(recording)]
        speech = speech_by_channel(channels)
        if speech and speakers in (0, len(speech)):
            return _one_voice_per_channel(diarizer, channels, speech)
    frames = read_frames(recording, channel, start=start, seconds=seconds)
    blocks, length = cut_blocks(frames, find_speech(frames)), len(frames.pitch)
    del frames  # Three hours of them take 170 MB.
    return diarize_blocks(diarizer, blocks, length, speakers)


def diarize_blocks(diarizer: Diarizer, blocks: Blocks, length: int, speakers: int = 0) -> Diarization:
    """Do steps 4 and 5 on the speech of a recording that has `length` frames."""
    if not len(blocks.starts):
        return Diarization(np.zeros((0, 2)), np.zeros(0, np.int64), ())
    is_long_enough = speakers or length >= SHORTEST_SECONDS * FRAMES_PER_SECOND
    if speakers != 1 and is_long_enough and len(blocks.starts) >= 2 * FEWEST_BLOCKS:
        evidence = Evidence.of(diarizer, blocks)
        division = split_in_two(evidence)
        if division.separation > (0 if speakers else DOUBTFUL_SEPARATION):
            is_clear = bool(speakers) or _are_distinct(diarizer, blocks, division)
            if is_clear:
                division = _add_voices(diarizer, blocks, evidence, division, speakers)
            return Diarization(
                *turns_of_blocks(blocks.starts, blocks.stops, division.labels, length),
                _profiles(diarizer, blocks, division.labels),
                separation=division.separation,
                confidence=float(np.average(division.posteriors.max(axis=1) > CLEAR_POSTERIOR, weights=blocks.sizes)),
                is_doubtful=not is_clear,
            ).numbered_by_appearance()
    labels = np.zeros(len(blocks.starts), np.int64)
    return Diarization(
        *turns_of_blocks(blocks.starts, blocks.stops, labels, length), _profiles(diarizer, blocks, labels)
    )


def _add_voices(diarizer: Diarizer, blocks: Blocks, evidence: Evidence, division: Division, speakers: int) -> Division:
    """Split one voice after another, until there are `speakers` of them or no split gives two more people."""
    for voices in range(3, (speakers or MOST_VOICES) + 1):
        labels, candidates = division.labels, []
        for voice in np.flatnonzero(np.bincount(labels) >= 2 * FEWEST_BLOCKS):
            members = np.flatnonzero(labels == voice)
            halves = split_in_two(evidence.among(members))
            if halves.separation > (0 if speakers else min(SECOND_VOICE_SEPARATIONS.values())):
                with_new_voice = labels.copy()
                with_new_voice[members[halves.labels == 1]] = voices - 1
                candidates.append(refine(evidence, with_new_voice, voices))
        if speakers:
            accepted = [candidate for candidate in candidates if candidate.separation > 0]
        else:
            accepted = [candidate for candidate in candidates if _are_distinct(diarizer, blocks, candidate)]
        if not accepted:
            break
        division = max(accepted, key=lambda candidate: candidate.log_likelihood)
    return division


def _are_distinct(diarizer: Diarizer, blocks: Blocks, division: Division) -> bool:
    """Tell whether every voice of a division is another person's."""
    labels = division.labels
    pairs = combinations(range(division.posteriors.shape[1]), 2)
    changes = min(np.count_nonzero(np.diff(labels[np.isin(labels, pair)])) for pair in pairs)
    needed = np.interp(changes, list(SECOND_VOICE_SEPARATIONS), list(SECOND_VOICE_SEPARATIONS.values()))
    if division.separation < needed:
        return False
    profiles = _profiles(diarizer, blocks, labels)
    if len(profiles) > 2:
        is_pitch_shared = np.diff(np.sort([profile.pitch for profile in profiles])).min() < SAME_PITCH_OCTAVES
        if division.separation < (SAME_PITCH_SEPARATION if is_pitch_shared else FURTHER_VOICE_SEPARATION):
            return False
    return bool(distances(profiles, profiles)[np.triu_indices(len(profiles), 1)].min() >= LEAST_PROFILE_DISTANCE)


def _profiles(diarizer: Diarizer, blocks: Blocks, labels: np.ndarray) -> tuple[Profile, ...]:
    of_frames = np.repeat(labels, blocks.sizes)
    masks = (of_frames == voice for voice in range(labels.max() + 1))
    return tuple(diarizer.profile(blocks.cepstra[mask], blocks.pitch[mask]) for mask in masks)


def _one_voice_per_channel(diarizer: Diarizer, channels: list[Frames], speech: dict[int, np.ndarray]) -> Diarization:
    spans, profiles = [], []
    for channel, mask in speech.items():
        blocks = cut_blocks(channels[channel], mask)
        spans.append(turns_of_blocks(blocks.starts, blocks.stops, np.zeros_like(blocks.starts), len(mask))[0])
        profiles.append(diarizer.profile(blocks.cepstra, blocks.pitch))
    voices = np.repeat(np.arange(len(spans)), [len(part) for part in spans])
    return Diarization(np.concatenate(spans), voices, tuple(profiles), tuple(speech)).numbered_by_appearance()


def profiles_within(
    diarizer: Diarizer, recording: AudioSource, channel: Channel, spans: Sequence[tuple[float, float]] = ()
) -> tuple[Profile | None, Profile | None]:
    """Return the profiles of the speech inside the spans and of that outside them, or None where there is too little.

    The spans are in seconds, and only the recording's first minutes are read.
    """
    frames = opening_frames(recording, channel)
    speech = find_speech(frames)
    starts, stops = np.rint(np.reshape(spans, (-1, 2)).T * FRAMES_PER_SECOND).astype(np.int64)
    inside = covered(starts, stops, len(speech))

    def profile(mask: np.ndarray) -> Profile | None:
        blocks = cut_blocks(frames, mask)
        return diarizer.profile(blocks.cepstra, blocks.pitch) if mask.sum() >= FEWEST_PROFILE_FRAMES else None

    with serial_blas:
        return profile(speech & inside), profile(speech & ~inside)
