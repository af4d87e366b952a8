import json

import numpy as np
import pytest
from frontends.sounds import session_of

from ivec.errors import IvecError
from ivec.frontends.base import AbsentError, SessionReader
from ivec.frontends.neural.pretrained import Checkpoint
from ivec.frontends.registry import build

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytestmark = [pytest.mark.extra, pytest.mark.download]

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["i feel sad all the time", "yes", "we went to the beach", "no", "I am always unhappy.", "yes"]


def embedded(texts, model="", source="turns"):
    """The session has no audio to read."""
    session = session_of([(3 * number, 3 * number + 1, text) for number, text in enumerate(texts)], source)
    frontend = build("words", str(model), {}, 16000)
    segments = frontend.pieces(SessionReader(session, None))
    assert all(
        segment.frames.shape == (1, frontend.dims) and segment.frames.dtype == np.float32 for segment in segments
    )
    return [segment.start for segment in segments], np.concatenate([segment.frames for segment in segments])


def token_vectors(folder, text):
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt", padding=True)
    with torch.inference_mode():
        vectors = transformers.AutoModel.from_pretrained(folder)(**tokens).last_hidden_state
    return vectors.numpy(), tokens.attention_mask.numpy()


@pytest.fixture
def folder(tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(tmp_path)
    for file in Checkpoint(MINILM).folder.glob("tokenizer*"):
        (tmp_path / file.name).symlink_to(file)
    return tmp_path


def ask_for(folder, pooling, *others):
    modules = [{"type": f"sentence_transformers.models.{name}", "path": name} for name in ("Pooling", *others)]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "Pooling").mkdir(exist_ok=True)
    (folder / "Pooling" / "config.json").write_text(json.dumps(pooling))


def test_embeddings_are_normalised_means_of_a_padded_batch():
    starts, frames = embedded(TEXTS)
    vectors, mask = token_vectors(Checkpoint(MINILM).weights[0].parent, TEXTS)
    sums = (vectors * mask[..., None]).sum(axis=1)
    np.testing.assert_allclose(frames, sums / np.linalg.norm(sums, axis=1, keepdims=True), atol=1e-5)
    assert starts == [0, 3, 6, 9, 12, 15]
    assert frames[0] @ frames[4] > frames[0] @ frames[2] + 0.2


def test_markup_is_dropped_and_a_long_text_is_cut():
    starts, frames = embedded(
        ["<sigh>", "i love l_a xxx [laughter]", "", "i love l a", "so " * 254, "so " * 999, "..."]
    )
    assert starts == [3, 9, 12, 15]
    np.testing.assert_allclose(frames[[0, 2]], frames[[1, 3]], atol=1e-6)


def test_the_models_own_files_choose_the_pooling(folder):
    [vectors], _ = token_vectors(folder, "a b c")
    plain_digest = build("words", str(folder), {}, 16000).digest
    np.testing.assert_allclose(embedded(["a b c"], folder)[1][0], vectors.mean(axis=0), atol=1e-5)
    flags = "lasttoken", "weightedmean_tokens", "mean_sqrt_len_tokens", "max_tokens", "cls_token"
    ask_for(folder, {f"pooling_mode_{flag}": True for flag in flags})
    weighted = np.average(vectors, axis=0, weights=range(1, 6))
    expected = np.concatenate([vectors[0], vectors.max(axis=0), vectors.sum(axis=0) / 5**0.5, weighted, vectors[-1]])
    np.testing.assert_allclose(embedded(["a b c"], folder)[1][0], expected, atol=1e-5)
    ask_for(folder, {"pooling_mode": "cls"}, "Normalize")
    np.testing.assert_allclose(embedded(["a b c"], folder)[1][0], vectors[0] / np.linalg.norm(vectors[0]), atol=1e-5)
    assert build("words", str(folder), {}, 16000).digest != plain_digest


def test_models_that_cannot_be_run_as_meant_are_refused(folder):
    for file in folder.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(IvecError, match="tokenizer"):
        embedded(["yes"], folder)
    ask_for(folder, {"pooling_mode": "median"})
    with pytest.raises(IvecError, match="no known pooling"):
        embedded(["yes"], folder)
    ask_for(folder, {"pooling_mode": "cls"}, "Dense")
    with pytest.raises(IvecError, match="Dense module"):
        embedded(["yes"], folder)
    with pytest.raises(IvecError, match="encoder=MODEL"):
        embedded(["yes"], "openai/whisper-tiny")


def test_words_that_may_be_the_interviewers_are_never_read():
    with pytest.raises(AbsentError, match="says who speaks"):
        embedded(TEXTS, source="unattributed")
    with pytest.raises(AbsentError, match="has no words"):
        embedded(["", "<laughter> xxx"])


def test_the_input_digest_follows_the_words_and_who_is_known_to_speak():
    sessions = session_of([(0, 1, "yes")]), session_of([(0, 1, "no")]), session_of([(0, 1, "no")], "unattributed")
    assert len(set(map(build("words", "", {}, 16000).input_digest, sessions))) == 3
