"""Joins the diarizations of a very long recording's parts into one, by recognising each voice again."""

from collections.abc import Sequence

import numpy as np

from ivec.diarization.profiles import Profile, distances, pooled
from ivec.diarization.turns import Diarization

SAME_VOICE_DISTANCE = 0.35


def join_parts(parts: Sequence[tuple[float, Diarization]], speakers: int) -> Diarization:
    """Join parts, each with the time at which it starts. There will be at most `speakers` voices, unless that is 0."""
    # The parts that tell the most voices apart clearly say best who there is.
    ranked = sorted(parts, key=lambda pair: (pair[1].is_doubtful, -pair[1].num_voices))
    heard: list[list[Profile]] = []
    channels: list[set[int | None]] = []
    spans, voices = [], []
    for start, part in ranked:
        numbers, known_before = [], len(heard)
        for voice, profile in enumerate(part.profiles):
            is_full = 0 < speakers <= len(heard)
            to_known = distances([profile], list(map(pooled, heard if is_full else heard[:known_before])))[0]
            if is_full or to_known.min(initial=np.inf) < SAME_VOICE_DISTANCE:
                numbers.append(int(to_known.argmin()))
            else:
                numbers.append(len(heard))
                heard.append([])
                channels.append(set())
            heard[numbers[-1]].append(profile)
            channels[numbers[-1]].add(part.channels[voice] if part.channels else None)
        spans.append(start + part.spans)
        voices.append(np.array(numbers, np.int64)[part.voices])
    # A part in which one person speaks alone does not show which channel is theirs.
    own_channels = [[channel for channel in seen if channel is not None] for seen in channels]
    has_channels = all(len(own) == 1 for own in own_channels)
    of_several = [part for _, part in parts if part.num_voices > 1]
    return Diarization(
        np.concatenate(spans),
        np.concatenate(voices),
        tuple(map(pooled, heard)),
        channels=tuple(own[0] for own in own_channels) if has_channels else (),
        separation=min((part.separation for part in of_several if part.separation is not None), default=None),
        confidence=min(part.confidence for _, part in parts),
        is_doubtful=len(heard) == 2 and all(part.is_doubtful for part in of_several),
    ).numbered_by_appearance()
