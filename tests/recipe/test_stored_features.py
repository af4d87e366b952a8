import h5py
import numpy as np
import pytest
import soundfile
from recipe.driver import assert_scores_as_the_recipe_did, audio, ivec, llrs, members, refused, rows, score, stages_run

from ivec.frontends.acoustic.mfcc import mfcc
from ivec.io.kaldi.archives import Archive, write_archive

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def whole(corpus):
    names = [name for split in ("train", "dev") for name, *_ in members(corpus, split)]
    return {name: mfcc(*soundfile.read(audio(corpus, name), dtype="float32")) for name in names}


def as_npy(folder, matrices):
    (folder / "npy").mkdir(exist_ok=True)
    for name, frames in matrices.items():
        np.save(folder / "npy" / f"{name}.npy", frames)
    return f"file={folder / 'npy'}"


def as_hdf5(folder, matrices):
    with h5py.File(folder / "feats.h5", "w") as file:
        for name, frames in matrices.items():
            file.create_dataset(f"{name}_AUDIO", data=frames.astype(float), compression="gzip")
    return folder / "feats.h5"


def as_scp(folder, matrices):
    write_archive(folder / "feats.ark", folder / "feats.scp", matrices.items())
    return folder / "feats.scp"


@pytest.mark.long
def test_every_form_gives_the_same_scores_and_is_not_augmented(corpus, exp, whole, tmp_path):
    found = []
    for write in (as_npy, as_hdf5, as_scp):
        said = ivec("run", "--exp", exp, "--frontend", spec := write(tmp_path, whole)).stderr
        assert said.count("cannot be augmented") == (not found)
        found.append(llrs(exp))
    assert found[0] == found[1] == found[2]
    assert str(tmp_path).encode() not in (exp / "model.h5").read_bytes()
    assert "--frontend" in score("--model", exp / "model.h5", audio(corpus, "9001"), status=1).stderr
    assert_scores_as_the_recipe_did(corpus, exp, "--frontend", spec)
    assert_scores_as_the_recipe_did(corpus, exp, "--frontend", f"file={tmp_path / 'npy'}")
    first_words = {name: np.vstack([frames[:100] + 9, frames[100:]]) for name, frames in whole.items()}  # Ellie's
    as_scp(tmp_path, first_words)
    assert stages_run(ivec("run", "--exp", exp))[0] == 2
    assert llrs(exp) == found[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frames: frames.T, "Transpose"),
        (lambda frames: frames[::2], "frame_shift = 0.02"),
        (lambda frames: frames * np.nan, "NaN"),
        (lambda frames: frames[:, 0], "(frames, dims)"),
        (lambda frames: frames.astype(object), "numpy.save"),
    ],
)
def test_wrong_features_are_refused_before_anything_changes(exp, whole, tmp_path, change, message):
    spec = as_npy(tmp_path, {name: change(frames) for name, frames in whole.items()})
    assert message in refused("run", "--exp", exp, "--frontend", spec)
    assert (exp / "model.h5").exists()


def test_a_session_without_features_is_named(exp, whole, tmp_path):
    spec = as_npy(tmp_path, {name: frames for name, frames in whole.items() if name != "9005"})
    assert "no features named 9005" in refused("run", "--exp", exp, "--frontend", spec)


def test_exported_features_train_the_same_system_again(exp, tmp_path):
    ivec("run", "--exp", exp, "--set=augment.enabled=false")
    ivec("export", exp)
    dev, expected = exp / "export/dev", rows(exp)
    utterances = [line.split()[0] for line in (dev / "utt2spk").read_text().splitlines()]
    assert list(Archive(dev / "feats.scp")) == utterances
    vectors, splices = Archive(dev / "ivector.scp"), Archive(dev / "splice_ivector.scp")
    assert list(vectors) == list(expected)
    assert len(splices) == sum(int(row["splices"]) for row in expected.values())
    np.testing.assert_allclose(
        [np.linalg.norm(one) for one in (*vectors.values(), *splices.values())], 8**0.5, rtol=1e-4
    )
    ivec("run", "--from", exp, "--exp", tmp_path / "again", "--frontend", f"file={exp / 'export'}")
    assert llrs(tmp_path / "again") == llrs(exp)
    assert [key for line in (dev / "spk2splice").read_text().splitlines() for key in line.split()[1:]] == list(splices)
    (tmp_path / "mine.txt").write_text("")
    assert "new or empty" in refused("export", exp, "--out", tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda found: {key: frames[::2] for key, frames in found.items()}, "frame_shift = 0.02"),
        (
            lambda found: {key: frames for key, frames in found.items() if key != next(iter(found))},
            "has no features of",
        ),
    ],
)
def test_utterances_at_another_rate_or_without_features_are_refused(exp, change, message):
    ivec("export", exp)
    for folder in (exp / "export/train", exp / "export/dev"):
        write_archive(folder / "other.ark", folder / "feats.scp", change(dict(Archive(folder / "feats.scp"))))
    assert message in refused("run", "--exp", exp, f"--frontend=file={exp / 'export'}")
