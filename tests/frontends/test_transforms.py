import numpy as np
import soxr
from sklearn.decomposition import PCA

from ivec.audio.synthesis import RATE, Voice
from ivec.frontends.acoustic.mfcc import Mfcc
from ivec.models.transforms import Pca, Vtln


def test_pca_equals_scikit_learns_on_standardised_frames_and_ignores_a_constant():
    rng = np.random.default_rng(0)
    frames = (rng.normal(size=(2000, 9)) @ rng.normal(size=(9, 9)) * 10.0 ** np.arange(-4, 5) + 3).astype(np.float32)
    expected = PCA(4).fit_transform((frames - frames.mean(axis=0, dtype=float)) / frames.std(axis=0, dtype=float))
    padded = np.column_stack([frames, np.full(2000, 0.1, np.float32)])
    np.testing.assert_allclose(np.abs(Pca.fit(padded, 4, np.ones(10))(padded)), np.abs(expected), atol=5e-3)


def test_vtln_undoes_a_change_of_the_vocal_tract():
    rng, mfcc, factors = np.random.default_rng(0), Mfcc(rate=RATE), np.linspace(0.8, 1.2, 21)
    sounds = [0.3 * Voice.draw(rng, female=False).speak(8, rng) for _ in range(9)]

    def frames(sound, scale):
        noisy = soxr.resample(sound + rng.normal(0, 1e-3, len(sound)), RATE * scale, RATE)
        return mfcc.frames(noisy.astype(np.float32))

    vtln = Vtln.fit([frames(sound, 1) for sound in sounds[:6]], np.array(list(map(mfcc.warping, factors))), 0)
    for sound in sounds[6:]:
        low, high = frames(sound, 0.92), frames(sound, 1.08)
        assert factors[vtln.choose(low)] - factors[vtln.choose(high)] > 0.09
        apart = [
            np.linalg.norm(first.mean(axis=0) - second.mean(axis=0))
            for first, second in ((low, high), (vtln(low), vtln(high)))
        ]
        assert apart[1] < 0.7 * apart[0]
