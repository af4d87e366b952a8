"""The two families of speech encoders, up to one layer. Each maps a whole number of hops to as many frames."""

import numpy as np
import torch
import transformers
from torch.nn.functional import gelu
from torch.nn.utils import parametrize

from ivec.frontends.neural.networks import inference, load_model
from ivec.frontends.neural.pretrained import Checkpoint


class Whisper:
    """Whisper's encoder up to `layer`. `last` says that this is its top layer, which is normalised."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, layer: int, last: bool) -> None:
        self._device, self._layer, self._last = device, layer, last
        self._encoder = load_model(checkpoint, encoder_layers=max(layer, 1), decoder_layers=0).encoder.to(device)
        self._spectrogram = transformers.WhisperFeatureExtractor(feature_size=self._encoder.config.num_mel_bins)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """The library's own forward pass insists on 30 s. This one takes as many positions as there is speech."""
        encoder = self._encoder
        with inference(self._device):
            mels = self._spectrogram(samples, sampling_rate=16000, padding="longest", return_tensors="pt")
            hidden = gelu(encoder.conv2(gelu(encoder.conv1(mels.input_features.to(self._device))))).transpose(1, 2)
            hidden = hidden.contiguous() + encoder.embed_positions.weight[: hidden.shape[1]]
            for layer in encoder.layers[: self._layer]:
                hidden = layer(hidden, None)
            return (encoder.layer_norm(hidden) if self._last else hidden)[0].cpu().numpy()


class Wav2Vec2:
    """A model of the wav2vec 2.0 family up to `layer`. `standardise` gives the samples mean 0 and variance 1."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, layer: int, last: bool, standardise: bool) -> None:
        model = load_model(checkpoint, num_hidden_layers=max(layer, 1))
        del model.encoder.layers[layer:]
        model.adapter = None
        if getattr(model.config, "do_stable_layer_norm", False) and not last:
            model.encoder.layer_norm = torch.nn.Identity()  # In these models it follows the last layer.
        for module in list(filter(parametrize.is_parametrized, model.modules())):
            parametrize.remove_parametrizations(module, "weight")  # Otherwise each call normalises the weights again.
        self._model, self._device = model.to(device), device
        self._standardise = standardise
        # The convolutions need this many samples beyond the last hop to give its frame.
        hops = np.cumprod([1, *model.config.conv_stride])
        self._overhang = int(1 + (np.array(model.config.conv_kernel) - 1) @ hops[:-1] - hops[-1])

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        if self._standardise:
            samples = (samples - samples.mean()) / np.sqrt(samples.var() + np.float32(1e-7))
        with inference(self._device):
            values = torch.from_numpy(np.pad(samples, (0, self._overhang)))[None].to(self._device)
            return self._model(values).last_hidden_state[0].cpu().numpy()
