import numpy as np
import pytest
import soxr
from frontends.sounds import hiss, reader_of, session_of, vowel
from scipy import stats

from ivec.corpus.speech import Speech
from ivec.frontends.acoustic import phones
from ivec.frontends.acoustic.samples import as_int16
from ivec.frontends.base import AbsentError, SessionReader
from ivec.frontends.registry import build
from ivec.notes import Note
from ivec.parallel import using

pocketsphinx = pytest.importorskip("pocketsphinx")
sphinx = pytest.importorskip("ivec.frontends.acoustic.sphinx")
pytestmark = pytest.mark.extra

FORMANTS = {"ah": (730, 1090, 2440), "e": (270, 2290, 3010)}  # two words of one phone each
PHONES = build("phones", "", {}, 16000)
PAUSE = np.zeros(4000, np.float32)


def say(text, seconds):
    sound = np.concatenate(
        [PAUSE, *(part for word in text.split() for part in (vowel(FORMANTS[word], seconds), PAUSE))]
    )
    return sound + hiss(len(sound), 3e-4)


def features(reader, frontend=PHONES):
    [segment] = frontend.pieces(reader)
    return segment.frames[0]


def count(reader, note):
    return reader.notes.counts[note.name]


def test_the_statistics_follow_their_formulas():
    counts, within, lengths = np.random.default_rng(0).uniform(1, 9, (3, 20))
    plain = [np.mean, np.var, np.median, np.min, np.max, np.ptp, stats.skew, stats.kurtosis]
    expected = [function(values) for values in (counts / lengths, within / counts) for function in plain]
    np.testing.assert_allclose(
        phones.statistics(counts, within, lengths), [*expected, sum(counts) / sum(lengths)], 1e-6
    )
    one_turn = phones.statistics(*np.array([[6], [1.5], [2]]))
    np.testing.assert_allclose(one_turn, [3, 0, 3, 3, 3, 0, 0, 0, 0.25, 0, 0.25, 0.25, 0.25, 0, 0, 0, 3])


@pytest.mark.parametrize("rate", [16000, 44100])
def test_alignment_finds_how_long_the_vowels_last(rate):
    sounds = [soxr.resample(sound, 16000, rate) for sound in (say("ah e ah e", 0.25), say("e ah", 0.5))]
    values = features(reader_of(sounds, ["Ah, e... ah <laughter> e!", "e_ah"], rate), build("phones", "", {}, rate))
    np.testing.assert_allclose(values[[3, 4, 16]], [2 / 1.75, 4 / 2.25, 6 / 4], rtol=1e-3)
    np.testing.assert_allclose(values[[11, 12]], [0.25, 0.5], atol=0.06)


def test_one_pass_gives_the_phones_of_pocketsphinxs_own_two():
    sound, text = say("ah e ah e", 0.4), "are the a we"
    decoder = pocketsphinx.Decoder(lm=None, bestpath=False, loglevel="FATAL")
    for prepare in (lambda: decoder.set_align_text(text), decoder.set_alignment):
        prepare()
        decoder.start_utt()
        decoder.process_raw(as_int16(sound).tobytes(), full_utt=True)
        decoder.end_utt()
    words = [[phone.duration / 100 for phone in word] for word in decoder.get_alignment() if word.name[0] not in "<["]
    np.testing.assert_allclose(sphinx.align([(sound, text.split())])[0], [(len(word), sum(word)) for word in words])


def test_neither_earlier_turns_nor_threads_matter(monkeypatch):
    texts = ["ah e", "e ah e", "ah", "e e"]
    sounds = [say(text, 0.3) for text in texts]
    sounds[0] += hiss(len(sounds[0]), 0.01)
    together = features(reader_of(sounds, texts))
    monkeypatch.setattr(phones, "BATCH_SECONDS", 0.1)
    with using(4):
        np.testing.assert_array_equal(features(reader_of(sounds, texts)), together)


def test_markup_and_punctuation_are_not_words():
    text = "I’m <laughter> in L_A, [sigh] 'well-known' xxx Café 42 zzyq-free scrubbed_entry."
    expected = "i'm in l a well-known ? cafe ? ? free"
    assert " ".join(phones.dictionary_words(text, sphinx.dictionary(), "?")) == expected


def test_unknown_words_and_failed_turns_are_counted():
    good = say("ah e", 0.4)
    reader = reader_of([good, good[:800], good, good], ["ah e", "far too many words for this", "ah zzyq", "xxx"])
    assert np.isfinite(features(reader)).all()
    assert (count(reader, Note.UNKNOWN_WORDS), count(reader, Note.UNALIGNED_TURNS)) == (2, 2)


def test_a_turn_gets_its_own_speech_however_that_is_split_or_dropped():
    sound = say("ah e", 0.4)
    turns = [(1, 2, "lost"), (10.00001, 13, "ah e"), (20, 21, "cut by an overlap"), (21.5, 23), (40, 41)]
    speech = Speech([sound[:12000], sound[12000:], sound, sound, sound], [10, 11.5, 20, 21.5, 40], 6, 1)
    reader = SessionReader(session_of(turns), None, lambda: speech)
    np.testing.assert_array_equal(features(reader), features(reader_of([sound], ["ah e"])))
    assert (count(reader, Note.INTERRUPTED_TURNS), count(reader, Note.UNALIGNED_TURNS)) == (1, 1)


@pytest.mark.parametrize(("text", "message"), [("<sigh>", "has no words"), ("many " * 50, "No turn of session 301")])
def test_a_session_without_aligned_words_is_absent(text, message):
    with pytest.raises(AbsentError, match=message):
        features(reader_of([say("ah", 0.2)], [text]))


def test_the_input_digest_follows_the_words():
    assert PHONES.input_digest(session_of([(0, 1, "yes")])) != PHONES.input_digest(session_of([(0, 1, "no")]))
