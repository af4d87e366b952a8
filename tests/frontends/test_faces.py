import numpy as np
import pytest
from corpus.builders import write
from frontends.test_tables import reader_of

from ivec.corpus.demo.face import Face, neutral_face
from ivec.corpus.tables.columns import COLUMNS
from ivec.errors import IvecError
from ivec.frontends.base import AbsentError
from ivec.frontends.pipeline import FeaturePipeline, speech_seconds
from ivec.frontends.registry import build
from ivec.frontends.settings import FrontendSettings
from ivec.frontends.tables.face_geometry import AREAS, DISTANCES, geometry

FILES = {
    "geometry": ("landmarks", "features"),
    "landmarks3d": ("landmarks3d", "features3D"),
    "pose": ("pose", "pose"),
    "gaze": ("gaze", "gaze"),
    "action-units": ("action_units", "AUs"),
}
FACE = Face(np.random.default_rng(0), np.ones(60), 0)


def table(columns, *, rate=30, success=1):
    rows = len(next(iter(columns.values())))
    tracking = {
        "frame": np.arange(rows) + 1,
        "timestamp": np.arange(rows) / rate,
        "confidence": 0.9,
        "success": success,
    }
    columns = tracking | columns
    values = np.transpose([np.broadcast_to(column, rows) for column in columns.values()])
    lines = [", ".join(columns), *(", ".join(f"{value:.6g}" for value in row) for row in values)]
    return "\n".join(lines).replace("nan", "-1.#IND")


def named(kind, values=None):
    return dict(zip(COLUMNS[kind], np.array(getattr(FACE, kind) if values is None else values).T, strict=True))


def openface():
    """As OpenFace 2 names and orders its columns, with some that CLNF lacks."""
    gaze = dict(zip([f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz"], FACE.gaze.T, strict=False))
    points = {f"{name[0]}_{name[1:]}": column for name, column in (named("landmarks") | named("landmarks3d")).items()}
    pose = {f"pose_{name}": column for name, column in named("pose").items()}
    units = dict(sorted((named("action_units") | {"AU07_r": 1, "AU01_c": 0}).items()))
    return gaze | {"face_id": 0, "gaze_angle_x": 3, "eye_lmk_x_0": 5} | pose | points | units


def features_of(name, reader, **options):
    return build(name, "", options, 16000).pieces(reader)


def spans(segments):
    return [(round(start * 30), len(frames)) for start, frames in segments]


@pytest.mark.parametrize(("name", "dims"), [*zip(FILES, [37, 204, 6, 12, 20], strict=True)])
def test_openface_gives_the_columns_of_clnf(tmp_path, name, dims):
    kind, ending = FILES[name]
    clnf = reader_of(write(tmp_path / "a", {f"300_CLNF_{ending}.txt": table(named(kind))}), (0.2, 0.5), (1, 1.5))
    single = reader_of(write(tmp_path / "b", {"300_OpenFace.csv": table(openface())}), (0.2, 0.5), (1, 1.5))
    [(start, frames)] = features_of(name, clnf)
    assert (start, frames.shape, frames.dtype, build(name, "", {}, 16000).dims) == (0.2, (39, dims), np.float32, dims)
    if name != "geometry":
        np.testing.assert_allclose(frames, getattr(FACE, kind)[6:45], rtol=1e-5)
    np.testing.assert_allclose(features_of(name, single)[0].frames, frames, atol=1e-5)
    assert not clnf.notes.counts
    assert "from OpenFace's single file" in single.notes.sentences("s")[0]


def test_eyes_that_turn_with_the_head_look_straight_ahead_in_its_axes(tmp_path):
    pitch, yaw = 0.3, 0.5  # R = Rx Ry Rz, applied to (0, 0, -1)
    ahead = [-np.sin(yaw), np.sin(pitch) * np.cos(yaw), -np.cos(pitch) * np.cos(yaw)]
    columns = {
        f"gaze_{eye}_{axis}": np.full(3, value) for eye in "01" for axis, value in zip("xyz", ahead, strict=True)
    }
    write(tmp_path, {"300_OpenFace.csv": table(columns | {"pose_Rx": pitch, "pose_Ry": yaw, "pose_Rz": 0})})
    np.testing.assert_allclose(
        features_of("gaze", reader_of(tmp_path, (0, 0.1)))[0].frames[0, 6:], [0, 0, -1] * 2, atol=1e-5
    )


def test_failed_missing_and_absent_frames_are_left_out_and_counted(tmp_path):
    pose, units, success = FACE.pose.copy(), FACE.action_units, np.arange(60) // 5 != 2
    pose[10:15], pose[30, 2], pose[40] = np.nan, np.nan, 0
    units[20, 3], units[25] = -100, 0
    write(tmp_path, {"300_CLNF_pose.txt": table(named("pose", pose), success=success)})
    write(tmp_path, {"300_CLNF_AUs.txt": table(named("action_units", units))})
    reader = reader_of(tmp_path, (0, 3))
    assert spans(features_of("pose", reader)) == [(0, 10), (15, 15), (31, 9), (41, 19)]
    assert list(reader.notes.counts.values()) == [30, 5, 2]
    assert spans(features_of("action-units", reader)) == [(0, 20), (21, 39)]
    with pytest.raises(AbsentError, match=r"Session 300 .*30 pose frame.s. that the video does not cover"):
        features_of("pose", reader_of(tmp_path, (4, 5)))


@pytest.mark.parametrize("rate", [15, 25, 29.97, 60])
def test_other_frame_rates_are_resampled_by_their_timestamps(tmp_path, rate):
    clock = np.tile(np.arange(round(3 * rate))[:, None] / rate + 1, 6)
    write(tmp_path, {"300_CLNF_pose.txt": table(named("pose", clock), rate=rate)})
    [(_, frames)] = features_of("pose", reader_of(tmp_path, (0, 2)))
    np.testing.assert_allclose(frames[:, 0], np.arange(60) / 30 + 1, atol=0.5 / rate + 1e-4)


def test_a_lacking_column_is_refused_unless_the_model_never_reads_it(tmp_path):
    fewer = {name: column for name, column in openface().items() if name != "AU28_c"}
    lacking = reader_of(write(tmp_path / "a", {"300_OpenFace.csv": table(fewer)}), (0, 2))
    whole = reader_of(write(tmp_path / "b", {"300_OpenFace.csv": table(openface() | {"AU28_c": 1})}), (0, 2))
    with pytest.raises(IvecError, match=r"blank = \['AU28_c'\]"):
        features_of("action-units", lacking)
    first, second = (features_of("action-units", reader, blank=["AU28_c"])[0].frames for reader in (lacking, whole))
    np.testing.assert_array_equal(first, second)
    assert "Set AU28_c to 0 in 1 session(s): s." in lacking.notes.sentences("s")
    with pytest.raises(IvecError, match="Did you mean AU28_c"):
        features_of("action-units", whole, blank=["AU28c"])


@pytest.mark.parametrize(
    ("change", "message"), [({"face_id": np.arange(60) % 2}, "follows 2 faces"), ({"timestamp": 0}, "0 apart")]
)
def test_a_file_that_is_not_of_one_face_in_time_is_refused(tmp_path, change, message):
    write(tmp_path, {"300_OpenFace.csv": table(openface() | change)})
    with pytest.raises(IvecError, match=message):
        features_of("pose", reader_of(tmp_path, (0, 2)))


def test_millimetres_are_not_taken_for_pixels(tmp_path):
    write(tmp_path, {"300_OpenFace.csv": table({name.swapcase(): column for name, column in openface().items()})})
    with pytest.raises(IvecError, match="changed letter case"):
        features_of("geometry", reader_of(tmp_path, (0, 2)))


def test_geometry_is_unchanged_by_moving_turning_or_scaling_the_face():
    rng, points = np.random.default_rng(0), FACE.landmarks[:, :68] + 1j * FACE.landmarks[:, 68:]
    turns, shifts = np.exp(2j * np.pi * rng.random((60, 1))), rng.normal(0, 500, (60, 2)) @ [[1], [1j]]
    moved = 3.7 * turns * points + shifts
    np.testing.assert_allclose(geometry(np.hstack([moved.real, moved.imag])), geometry(FACE.landmarks), atol=1e-6)


def test_geometry_follows_its_formulas():
    face = neutral_face()[:, :2].T.ravel()
    [frame] = geometry(face[None])
    values = dict(zip([*DISTANCES, *AREAS], frame, strict=True))
    assert values["mouth's width"] == pytest.approx(54 / 144)
    octagon, hexagon = 2 * np.sqrt(2) * 20 * 2.5, 1.5 * np.sqrt(3) * 14 * 5.5
    assert values["open mouth"] / values["eye, left"] == pytest.approx(octagon / hexagon)
    assert 0.97 < frame[11:].sum() < 1  # the areas tile the face but for the tip of the nose
    np.testing.assert_allclose(frame[11:33:2], frame[12:33:2], rtol=1e-5)
    np.testing.assert_allclose(
        geometry(np.array([face, 2 * face]))[:, 11:], np.outer([0.4, 1.6], frame[11:]), rtol=1e-5
    )


def test_a_video_of_a_sliver_is_refused_and_one_that_ends_early_reports_only_its_speech(tmp_path):
    write(tmp_path, {"300_CLNF_pose.txt": table(named("pose"))})  # It lasts 2 s.
    pipeline = FeaturePipeline(FrontendSettings(name="pose"), 16000)
    with pytest.raises(AbsentError, match=r"only 2.00 s of 78.00 s"):
        pipeline.stream(reader_of(tmp_path, (0, 30), (53, 78)))
    reader = reader_of(tmp_path, (0, 0.5), (1, 6))
    assert speech_seconds(reader, [pipeline], [pipeline.stream(reader)]) == pytest.approx(1.5)
