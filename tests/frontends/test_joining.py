import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ivec.corpus.session import Segment
from ivec.frontends.base import WHOLE_SESSION, SegmentFeatures
from ivec.frontends.joining import cut_to_segments, frame_times, join

QUICK = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def clock(start, count, shift):
    """Each frame holds its own time."""
    return SegmentFeatures(start, (start + shift * np.arange(count))[:, None])


@QUICK
@given(
    st.sampled_from([0.01, 0.02, 1 / 30, 0.25]), st.lists(st.integers(30, 300), min_size=1, max_size=4), st.booleans()
)
def test_a_frame_is_joined_with_the_one_that_runs_at_its_time(shift, counts, slow_first):
    fast = [clock(4.0 * number, count, 0.01) for number, count in enumerate(counts)]
    slow = [clock(4.0 * number, max(int(count * 0.01 / shift), 1), shift) for number, count in enumerate(counts)]
    order = slice(None, None, -1 if slow_first and shift > 0.01 else 1)
    joined = join([fast, slow][order], [0.01, shift][order])
    frames = np.concatenate([segment.frames for segment in joined])[:, order]
    np.testing.assert_allclose(frames[:, 0], frame_times(joined, 0.01))
    assert (frames[:, 0] - frames[:, 1] >= -0.0051).all()
    assert (frames[:, 0] - frames[:, 1] <= shift + 0.0601).all()
    assert len(frames) >= sum(counts) - len(counts) * shift / 0.01


def test_frames_that_one_part_lacks_are_dropped_and_split_the_piece():
    joined = join([[clock(0.5, 300, 0.01)], [clock(0, 30, 1 / 30), clock(2, 30, 1 / 30)]], [0.01, 1 / 30])
    assert [(round(segment.start, 1), round(len(segment.frames), -1)) for segment in joined] == [(0.5, 50), (2.0, 100)]
    assert join([[clock(0, 9, 0.01)], []], [0.01, 0.01]) == []


def test_a_warped_segment_keeps_its_own_frames_past_the_start_of_the_next():
    segments = [SegmentFeatures(0, np.zeros((110, 1))), SegmentFeatures(1, np.ones((50, 1)))]
    frames = np.concatenate([segment.frames for segment in join([segments, segments], [0.01, 0.01])])
    np.testing.assert_array_equal(frames, np.repeat([[0, 0], [1, 1]], [110, 50], axis=0))


def test_a_whole_session_frame_goes_with_every_frame():
    whole = [SegmentFeatures(3.0, np.full((1, 2), 7.0))]
    assert join([whole, [clock(1, 5, 0.01), clock(9, 5, 0.01)]], [WHOLE_SESSION, 0.01])[1].frames[4].tolist() == [
        7,
        7,
        9.04,
    ]
    assert join([whole, [SegmentFeatures(0.0, np.ones((1, 1)))]], [WHOLE_SESSION] * 2)[0].frames.tolist() == [[7, 7, 1]]


def test_frames_are_cut_to_the_segments():
    segments = [Segment(0, 0.5), Segment(1.03, 1.06), Segment(1.98, 2.5), Segment(3, 4)]
    kept = np.concatenate([segment.frames for segment in cut_to_segments(clock(1, 100, 0.01), 0.01, segments)])
    np.testing.assert_allclose(kept[:, 0], [1.03, 1.04, 1.05, 1.98, 1.99])
