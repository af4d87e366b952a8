"""The multitask attention network, on made-up arrays."""

import tempfile
from itertools import chain, count
from pathlib import Path

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

pytest.importorskip("torch")

import torch

from ivec import parallel
from ivec.errors import IvecError
from ivec.io import hdf5
from ivec.metrics import rmse
from ivec.models.network import layers, learning
from ivec.models.network.learning import Split
from ivec.models.network.options import NetworkOptions
from ivec.models.network.parts import Ensemble, ValidationResult
from ivec.models.network.prediction import Predictor
from ivec.models.network.sequences import EmbeddingMixer, InputScaler, Stepper, StreamDataset
from ivec.models.network.training import NetworkTrainer
from ivec.models.severity_classes import class_edges, classes_of
from ivec.parallel.devices import one_thread

pytestmark = pytest.mark.extra

CPU = torch.device("cpu")
TINY = NetworkOptions(
    forms=("fully-shared",),
    chunk=4,
    fusion_units=(24, 8, 32, 32),
    epochs=12,
    patience=4,
    batch=16,
    learning_rate=0.03,
    fusion_learning_rate=0.01,
)
TRAINING, UNSEEN = slice(64), slice(64, None)


@pytest.fixture(autouse=True)
def _one_thread():
    with parallel.using(1):
        yield


def made_up(planted, seed=0, dims=(3, 4, 8), sessions=264):
    """Every speaker has a level of their own in every stream. In the planted one, the score moves it."""
    rng = np.random.default_rng(seed)
    scores = rng.integers(25, size=sessions).astype(float)
    streams = [
        [
            (rng.normal(size=(rng.integers(3, 14), size)) + 0.4 * rng.normal(size=size) + shift).astype(np.float32)
            for shift in (number == planted) * (scores - 12) / 9
        ]
        for number, size in enumerate(dims)
    ]
    return streams, scores


def part(streams, rows):
    return [sessions[rows] for sessions in streams]


def trainer_of(streams, scores, folder, options=TINY, seed=0, device=CPU, score_range=(0, 24)):
    training = part(streams, TRAINING), scores[TRAINING]
    return NetworkTrainer(*training, score_range, options, seed=seed, device=device, folder=folder)


def train(streams, scores, options=TINY, *, seeds=1, folder=None, **others):
    rows = np.arange(64)
    with tempfile.TemporaryDirectory() as scratch:
        folder = folder or Path(scratch)
        splits = [Split(rows[::2], rows[1::2]), Split(rows[1::2], rows[::2])]
        design = trainer_of(streams, scores, folder / "design", options, **others).choose([[6]] * len(streams), splits)
        return trainer_of(streams, scores, folder / "fit", options, **others).fit(design, seeds)


def output_of(ensemble, streams):
    return Predictor(ensemble, CPU)(streams)[0]


def error_ratio(ensemble, streams, scores):
    """Return the RMSE on unseen sessions, divided by that of the training mean."""
    estimates = ensemble.rating.scores(output_of(ensemble, part(streams, UNSEEN)))
    return rmse(scores[UNSEEN], estimates) / rmse(scores[UNSEEN], scores[TRAINING].mean())


def flat(ensemble):
    networks = [weights for member in ensemble.members for weights in (*member.encoders, member.fusion)]
    return np.concatenate([array.ravel() for weights in networks for array in weights.values()])


@pytest.fixture(scope="module")
def gappy():
    """A quarter of the sessions lack stream 0, and another quarter stream 1. Stream 2 has the signal."""
    streams, scores = made_up(2)
    for number in (0, 1):
        streams[number][number::4] = [steps[:0] for steps in streams[number][number::4]]
    with parallel.using(1):
        return train(streams, scores), streams, scores


@pytest.mark.slow
@pytest.mark.parametrize(("planted", "seed"), [(0, 0), (2, 4)])
@pytest.mark.long
def test_a_planted_signal_is_learned_and_gets_the_most_attention(planted, seed):
    streams, scores = made_up(planted, seed)
    ensemble = train(streams, scores, NetworkOptions(), seed=seed)
    assert error_ratio(ensemble, streams, scores) < 0.65
    assert output_of(ensemble, part(streams, UNSEEN)).attention.mean(axis=0)[planted] > 0.7


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long
def test_a_wide_stream_that_is_learned_by_heart_does_not_take_the_attention(seed):
    streams, scores = made_up(0, seed, dims=(3, 200))
    for steps, score in zip(streams[1], scores, strict=True):
        steps += np.float32((score - 12) / 150)  # This is enough for its encoder to train for some epochs.
    ensemble = train(streams, scores, seed=seed)
    assert output_of(ensemble, part(streams, UNSEEN)).attention.mean(axis=0)[0] > 0.5
    assert error_ratio(ensemble, streams, scores) < 0.65


@pytest.mark.parametrize(("sessions", "updates"), [(8, 4), (64, 8)])
def test_an_epoch_of_the_attention_network_repeats_a_small_training_set(tmp_path, sessions, updates):
    trainer, split = trainer_of(*made_up(0), tmp_path, NetworkOptions()), Split(np.arange(sessions), np.arange(0))
    encoders = [trainer.encoder_trainer(number, [4], "single-task", split, [0]) for number in range(3)]
    epoch_trainer = trainer.fusion_trainer(encoders, [ValidationResult(1, 0, [0.5])] * 3, split, [0])
    epoch_trainer.train_epoch(1)
    assert epoch_trainer.update_counts[0] == updates


@pytest.mark.parametrize("mix", [True, False])
def test_the_attention_network_reads_the_encoders_own_embeddings_unless_they_are_mixed(tmp_path, mix):
    trainer = trainer_of(*made_up(0), tmp_path, replace(TINY, mix_embeddings=mix))
    split = Split(np.arange(64), np.arange(0))
    encoders = [trainer.encoder_trainer(number, [4], "single-task", split, [0]) for number in range(3)]
    fusion = trainer.fusion_trainer(encoders, [ValidationResult(1, 0, [0.5])] * 3, split, [0])
    _, *batches = fusion.dataset.batch(split.training, np.random.default_rng(0))
    for encoder, batch in zip(encoders, batches, strict=True):
        assert np.allclose(batch, encoder.network.embed(encoder.dataset), atol=1e-6) != mix


def test_options_that_were_stored_without_the_setting_mix_embeddings():
    assert msgspec.json.decode("{}", type=NetworkOptions).mix_embeddings


def test_a_sequence_too_long_for_cudnn_is_read_in_parts_with_the_same_outputs_and_gradients(monkeypatch):
    options = replace(TINY, chunk=0)
    encoder = layers.StreamEncoder(3, [5, 4], "single-task", options)
    batch = StreamDataset(made_up(0, sessions=6)[0][0], options).batch(np.arange(6))

    def embeddings_and_gradients():
        embeddings = encoder.run(batch).embedding
        return embeddings, *torch.autograd.grad(embeddings.sum(), list(encoder.shared.parameters()))

    whole, lengths = embeddings_and_gradients(), []
    monkeypatch.setattr(layers, "CUDNN_MAX_STEPS", 3)
    for lstm in encoder.shared:
        lstm.register_forward_pre_hook(lambda _, inputs: lengths.append(len(inputs[0])))
    torch.testing.assert_close(embeddings_and_gradients(), whole)
    assert max(lengths) == 3 < len(batch[0])


def test_a_model_that_does_not_fit_on_the_gpu_is_not_called_damaged(gappy, monkeypatch):
    def no_memory(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB.")

    monkeypatch.setattr(layers.Network, "to", no_memory)
    with pytest.raises(IvecError, match="GPU ran out of memory"):
        Predictor(gappy[0], CPU)


@pytest.mark.parametrize("seed", range(3))
def test_no_signal_gives_chance(seed):
    streams, scores = made_up(None, seed)
    ensemble = train(streams, scores, seed=seed)
    estimates = output_of(ensemble, part(streams, UNSEEN)).estimates[:, 0]
    assert abs(np.corrcoef(estimates, scores[UNSEEN])[0, 1]) < 3 / np.sqrt(len(estimates))
    assert 0.97 < error_ratio(ensemble, streams, scores) < 1.15


def test_a_missing_stream_gets_no_attention(gappy):
    ensemble, streams, scores = gappy
    attention = output_of(ensemble, streams).attention
    np.testing.assert_array_equal(
        attention > 0, np.transpose([[len(steps) > 0 for steps in stream] for stream in streams])
    )
    np.testing.assert_allclose(attention.sum(axis=1), 1, atol=1e-6)
    assert error_ratio(ensemble, streams, scores) < 0.65


def test_padding_and_batch_order_change_no_prediction(gappy):
    ensemble, streams, _ = gappy
    predict, order = Predictor(ensemble, CPU), np.random.default_rng(0).permutation(20)
    alone = np.concatenate([predict(part(streams, slice(row, row + 1)))[0].estimates for row in range(20)])
    # The last session is far longer than the rest, which are padded to it where chunks are whole sessions.
    mixed = [[*(stream[row] for row in order), np.tile(stream[3], (30, 1))] for stream in streams]
    np.testing.assert_allclose(predict(mixed)[0].estimates[:20], alone[order], atol=1e-5)
    assert alone.std() > 0.3


@pytest.mark.parametrize("pooling", ["mean", "last"])
@pytest.mark.parametrize("chunk", [0, 4])
def test_a_batch_equals_a_plain_lstm_on_each_unpadded_chunk(chunk, pooling, monkeypatch):
    monkeypatch.setattr(layers, "CPU_BLOCK_STEPS", 8)
    sessions, options = made_up(0, sessions=12)[0][0], replace(TINY, chunk=chunk, pooling=pooling)
    encoder = layers.StreamEncoder(3, [5, 4], "single-task", options)
    with one_thread(CPU), torch.no_grad():
        for steps, embedding in zip(sessions, encoder.embed(StreamDataset(sessions, options)), strict=True):
            first, second = encoder.shared
            outputs = [second(first(inputs)[0])[0] for inputs in torch.from_numpy(steps).split(chunk or len(steps))]
            counted = outputs if pooling == "mean" else [output[-1:] for output in outputs]
            np.testing.assert_allclose(embedding, torch.cat(counted).mean(0), atol=1e-6)


def test_an_epoch_draws_a_bounded_number_of_chunks():
    sessions = [np.arange(40, dtype=np.float32)[:, None], np.full((3, 1), -1, np.float32)]
    sequences, rng = StreamDataset(sessions, replace(TINY, max_chunks=2)), np.random.default_rng(0)
    batches = [sequences.batch(np.arange(2), rng) for _ in range(40)]
    assert all(owners.sum(axis=1).tolist() == [2, 1] for _, _, owners in batches)
    assert all(np.allclose(owners @ weights.sum(axis=0), 1) for _, weights, owners in batches)
    assert set(np.concatenate([steps.ravel() for steps, _, _ in batches])) == set(range(-1, 40))


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize(
    ("forms", "count"),
    [
        ("single-task", 1),
        ("fully-shared", 1),
        ("shared-private", 1),
        ("single-task", 2),
        ("fully-shared shared-private", 2),
    ],
)
def test_every_form_and_variant_learns(task, forms, count):
    streams, scores = made_up(0, dims=(8, 3)[:count])
    ensemble = train(streams, scores, replace(TINY, task=task, forms=tuple(forms.split())))
    output = output_of(ensemble, part(streams, UNSEEN))
    both = count == 1 and forms != "single-task"
    assert output.estimates.shape[1] == (both or task == "regression")
    assert output.probabilities.shape[1] == 5 * (both or task == "classification")
    assert error_ratio(ensemble, streams, scores) < 0.65
    assert np.mean(ensemble.rating.classes(output) == scores[UNSEEN] // 5) > 0.35


def test_the_encoder_with_the_lowest_held_out_error_is_chosen():
    streams, scores = made_up(0, dims=(4,))
    forms = ("single-task", "fully-shared", "shared-private")
    errors = {form: train(streams, scores, replace(TINY, forms=(form,))).design.encoders[0].figure for form in forms}
    design = train(streams, scores, replace(TINY, forms=forms)).design
    assert (design.encoders[0].figure, design.forms[0]) == min((error, form) for form, error in errors.items())


def test_another_score_range_only_rescales():
    streams, scores = made_up(0, dims=(4,))
    usual, other = train(streams, scores), train(streams, scores / 8 - 1, score_range=(-1, 2))
    first, second = (model.rating.scores(output_of(model, streams)) for model in (usual, other))
    np.testing.assert_allclose(second, first / 8 - 1, atol=1e-3)
    np.testing.assert_array_equal(classes_of(np.arange(25), class_edges((0, 24))), np.arange(25) // 5)


class Killed(Exception):
    pass


@pytest.mark.slow
@pytest.mark.long
def test_training_resumes_to_the_same_result_on_any_number_of_threads(tmp_path, monkeypatch):
    streams, scores = made_up(0, dims=(3, 4))
    options, real, state = replace(TINY, epochs=4), learning.EpochTrainer.train_epoch, {}

    def run(folder, killed_at=None):
        state.update(calls=count(), killed_at=killed_at)
        return train(streams, scores, options, seeds=2, folder=tmp_path / folder)

    def epoch(epoch_trainer, number):
        if next(state["calls"]) == state["killed_at"]:
            raise Killed
        real(epoch_trainer, number)

    monkeypatch.setattr(learning.EpochTrainer, "train_epoch", epoch)
    with parallel.using(3):
        whole, total = run("whole"), next(state["calls"])
    monkeypatch.setattr(learning, "CHECKPOINT_SECONDS", 0)
    for killed_at in (9, 21, 27, total - 1):  # among encoders and fusions, while choosing and while fitting
        with pytest.raises(Killed):
            run(str(killed_at), killed_at)
        resumed = run(str(killed_at))
        assert next(state["calls"]) < total - killed_at + 4  # at most one epoch of four networks is redone
        assert resumed.design == whole.design
        np.testing.assert_array_equal(flat(resumed), flat(whole))
    assert not np.array_equal(*(member.fusion["out.weight"] for member in whole.members))


def test_a_stored_ensemble_answers_the_same_and_wrong_weights_are_refused(gappy, tmp_path):
    ensemble, streams, _ = gappy
    hdf5.save(tmp_path / "ensemble.h5", ensemble)
    stored = hdf5.load(tmp_path / "ensemble.h5", Ensemble)
    np.testing.assert_array_equal(output_of(stored, streams).estimates, output_of(ensemble, streams).estimates)
    stored.design.units[0][0] += 1
    with pytest.raises(IvecError, match="do not fit"):
        Predictor(stored, CPU)


@pytest.mark.filterwarnings("ignore:.*meta")
def test_an_epoch_keeps_every_tensor_on_the_device(tmp_path, monkeypatch):
    """Mixing the meta device with the CPU fails as it would with a GPU. Fused AdamW does not take that device."""
    streams, scores = made_up(0, dims=(3, 4))
    trainer, stepped = trainer_of(streams, scores, tmp_path, device=torch.device("meta")), []
    vectors = np.zeros((64, 6), np.float32)
    monkeypatch.setattr(learning, "adamw", lambda *lists, **_: stepped.extend(chain(*lists)))
    monkeypatch.setattr(trainer, "_embed", lambda _: (vectors, EmbeddingMixer(vectors, 0.9, 0.5)))
    split = Split(np.arange(4), np.arange(0))
    encoders = [trainer.encoder_trainer(number, [4, 3], "shared-private", split, [0]) for number in range(2)]
    for epoch_trainer in (encoders[0], trainer.fusion_trainer(encoders, [None, None], split, [0])):
        epoch_trainer.train_epoch(1)
    assert {tensor.device.type for tensor in stepped} == {"meta"}


def test_steps_are_the_means_and_deviations_of_their_frames():
    frames = np.random.default_rng(0).normal(1000, 2, (2705, 3)).astype(np.float32)
    frames[:, 2] = 0.1
    groups = frames[:2700].reshape(-1, 10, 3).astype(float)
    steps = Stepper(10, pooled=True)(frames)
    np.testing.assert_allclose(steps, np.hstack([groups.mean(axis=1), groups.std(axis=1)]), rtol=1e-5, atol=1e-9)
    assert not InputScaler.fit([steps])(steps)[:, [2, 5]].any()
    assert [Stepper(10, True, True)(frames[:length]).shape for length in (0, 4)] == [(0, 6), (1, 6)]
    np.testing.assert_array_equal(Stepper(4)(frames), frames[::4])
    np.testing.assert_allclose(Stepper(per_session=True)(frames).std(axis=0), [1, 1, 0], atol=1e-3)
