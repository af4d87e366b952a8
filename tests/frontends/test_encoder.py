import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import soxr
from frontends.sounds import hiss, reader_of, vowel

from ivec.errors import IvecError
from ivec.frontends.neural import encoder
from ivec.frontends.neural.pretrained import Checkpoint
from ivec.frontends.registry import build
from ivec.parallel import using

huggingface_hub = pytest.importorskip("huggingface_hub")
safetensors = pytest.importorskip("safetensors.numpy")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.extra

WHISPER, WAV2VEC2 = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"
SOUND = vowel((730, 1090, 2440), 1) + hiss(16000, 0.003)
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}


def encoded(model, layer, *sounds, rate=16000):
    frontend = build("encoder", str(model), {"layer": layer}, rate)
    frames = [segment.frames for segment in frontend.pieces(reader_of(sounds, rate=rate))]
    assert all(array.shape[1] == frontend.dims and array.dtype == np.float32 for array in frames)
    return frames


def layers_of(model, inputs):
    with torch.inference_mode():
        output = model.eval()(torch.as_tensor(inputs), output_hidden_states=True)
    return [layer[0].numpy() for layer in (*output.hidden_states[:-1], output.last_hidden_state)]


def waveform_layers(model):
    return layers_of(model, np.pad((SOUND - SOUND.mean()) / SOUND.std(), (0, 80))[None])


def small_model(folder, kind="hubert", **options):
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, conv_dim=[8] * 7, **SMALL, **options)
    )
    model.save_pretrained(folder)
    return model


def save_processor(folder, extractor):
    (folder / "vocab.json").write_text('{"<pad>": 0, "a": 1}')
    tokenizer = transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json"))
    transformers.Wav2Vec2Processor(extractor, tokenizer).save_pretrained(folder)
    assert not (folder / "preprocessor_config.json").exists()


@pytest.mark.download
def test_whispers_layers_are_the_librarys_with_its_positions_cut():
    model = transformers.WhisperModel.from_pretrained(Checkpoint(WHISPER).weights[0].parent).encoder
    model.config.max_source_positions = 50
    model.embed_positions = torch.nn.Embedding.from_pretrained(model.embed_positions.weight[:50])
    spectrogram = transformers.WhisperFeatureExtractor.from_pretrained(Checkpoint(WHISPER).folder)
    expected = layers_of(model, spectrogram(SOUND, sampling_rate=16000, max_length=16000).input_features)
    for layer in (0, 2, -1):
        np.testing.assert_allclose(encoded(WHISPER, layer, SOUND)[0], expected[layer], atol=2e-3)


@pytest.mark.download
@pytest.mark.long
def test_wav2vec2s_layer_is_the_librarys():
    model = transformers.AutoModel.from_pretrained(Checkpoint(WAV2VEC2).weights[0].parent, num_hidden_layers=3)
    np.testing.assert_allclose(encoded(WAV2VEC2, 2, SOUND)[0], waveform_layers(model)[2], atol=2e-3)
    assert build("encoder", WAV2VEC2, {}, 8000).frame_shift == 0.02


@pytest.mark.parametrize(
    ("kind", "options"),
    [(kind, {}) for kind in encoder.WAV2VEC2_KINDS]
    + [(kind, {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}) for kind in ("wav2vec2", "wavlm")],
)
def test_every_layer_of_each_kind(tmp_path, kind, options):
    for layer, expected in enumerate(waveform_layers(small_model(tmp_path, kind, **options))):
        np.testing.assert_allclose(encoded(tmp_path, layer, SOUND)[0], expected, atol=1e-3)


@pytest.mark.parametrize("model", [WHISPER, WAV2VEC2])
@pytest.mark.download
def test_any_length_gives_a_frame_every_20_ms_on_any_number_of_threads(model, monkeypatch):
    monkeypatch.setattr(encoder, "WINDOW_SECONDS", 0.5)
    sounds, threads = [SOUND[:400], SOUND[:15999], SOUND[:100], SOUND[:3000]], torch.get_num_threads()
    with using(1):
        alone = encoded(model, 2, *sounds)
    with using(3):
        np.testing.assert_array_equal(np.concatenate(encoded(model, 2, *sounds)), np.concatenate(alone))
    assert [len(frames) for frames in alone] == [1, 49, 0, 9]
    assert torch.get_num_threads() == threads


@pytest.mark.download
def test_another_rate_is_resampled():
    [frames], [expected] = (
        encoded(WHISPER, 2, soxr.resample(SOUND, 16000, 48000), rate=48000),
        encoded(WHISPER, 2, SOUND),
    )
    assert np.corrcoef(frames.ravel(), expected.ravel())[0, 1] > 0.98


@pytest.mark.download
def test_the_digest_follows_the_weights_and_not_their_place(tmp_path):
    copy = shutil.copytree(Checkpoint(WHISPER).weights[0].parent, tmp_path / "copy")
    assert build("encoder", str(copy), {}, 16000).digest == build("encoder", "", {}, 16000).digest
    with (copy / "model.safetensors").open("r+b") as file:
        file.seek(100_000_000)
        file.write(bytes(384 * 384 * 4))  # as much as one matrix
    assert build("encoder", str(copy), {}, 16000).digest != build("encoder", "", {}, 16000).digest


@pytest.mark.download
@pytest.mark.slow
def test_once_fetched_building_needs_no_client_and_no_slow_import():
    assert build("encoder", "", {}, 16000).digest
    code = (
        "import sys; from ivec.frontends.registry import build\n"
        "for name in 'encoder fbank tecc prosody opensmile egemaps phones'.split():\n"
        "    built = build(name, '', {}, 16000); built.dims, built.frame_shift, built.digest\n"
        "print(*{'torch', 'transformers', 'numba', 'opensmile', 'huggingface_hub.hf_api'} & set(sys.modules), end='')"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert result.stdout + result.stderr == ""


def test_loading_is_silent_and_older_weight_files_are_read(tmp_path, capfd):
    model = small_model(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    capfd.readouterr()
    np.testing.assert_allclose(encoded(tmp_path, 1, SOUND)[0], waveform_layers(model)[1], atol=1e-3)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("saved_by", ["processor", "feature extractor"])
def test_the_rate_and_normalisation_are_those_that_transformers_saved(tmp_path, saved_by):
    model = small_model(tmp_path)
    digest = build("encoder", str(tmp_path), {}, 8000).digest
    extractor = transformers.Wav2Vec2FeatureExtractor(sampling_rate=8000, do_normalize=False)
    if saved_by == "processor":
        save_processor(tmp_path, extractor)
    else:
        extractor.save_pretrained(tmp_path)
    frontend = build("encoder", str(tmp_path), {}, 8000)
    assert frontend.frame_shift == 0.04
    assert frontend.digest != digest
    expected = layers_of(model, np.pad(SOUND, (0, 80))[None])[1]
    np.testing.assert_allclose(encoded(tmp_path, 1, SOUND, rate=8000)[0], expected, atol=1e-3)


def test_a_processor_with_the_default_settings_leaves_the_digest_that_models_recorded(tmp_path):
    small_model(tmp_path)
    save_processor(tmp_path, transformers.Wav2Vec2FeatureExtractor())
    assert build("encoder", str(tmp_path), {}, 16000).digest == Checkpoint(str(tmp_path)).digest
    (tmp_path / "processor_config.json").write_text("{")
    with pytest.raises(IvecError, match="cannot be loaded"):
        build("encoder", str(tmp_path), {}, 16000)


def test_a_weight_file_that_holds_more_than_tensors_is_refused(tmp_path):
    small_model(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save({"weight": SimpleNamespace()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(IvecError, match="Weights only load failed"):
        encoded(tmp_path, 1, SOUND)


def test_damaged_weights_are_refused(tmp_path):
    small_model(tmp_path)
    path = tmp_path / "model.safetensors"
    safetensors.save_file(
        {name: value for name, value in safetensors.load_file(path).items() if "layers.0" not in name}, path
    )
    with pytest.raises(IvecError, match=r"weights lack encoder\.layers\.0"):
        encoded(tmp_path, 1, SOUND)
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(IvecError, match="cannot be loaded"):
        encoded(tmp_path, 1, SOUND)
    path.unlink()
    with pytest.raises(IvecError, match=r"neither model\.safetensors"):
        encoded(tmp_path, 1, SOUND)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (json.dumps({"model_type": "bert"}), "words=MODEL"),
        (json.dumps({"model_type": "hubert"}), "no hidden_size"),
        ("{}", "no config.json with a model_type"),
        ("[]", "wrong form"),
        ("{", "config.json: "),
    ],
)
def test_a_folder_with_no_speech_encoder_is_refused(tmp_path, config, message):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(IvecError, match=message):
        build("encoder", str(tmp_path), {}, 16000)


@pytest.mark.download
def test_a_bad_layer_or_folder_is_refused(tmp_path):
    with pytest.raises(IvecError, match=r"no layer 5\. Choose from 0 to 4"):
        build("encoder", "", {"layer": 5}, 16000)
    with pytest.raises(IvecError, match="is no folder"):
        build("encoder", str(tmp_path / "gone"), {}, 16000)


def test_no_network_and_an_unknown_name_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(IvecError, match="Run once with a network"):
        build("encoder", "", {}, 16000)

    def not_found(*_, **__):
        error = OSError()
        error.response = SimpleNamespace(status_code=404)
        raise error

    monkeypatch.setattr(huggingface_hub, "snapshot_download", not_found)
    with pytest.raises(IvecError, match="Check its spelling"):
        build("encoder", "openai/whisper-tinny", {}, 16000)
