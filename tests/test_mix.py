"""Dry signals, corpora and convolution."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from support import DISC, FREE, ONE_MIC, ROOM, clips, error_db, hiss, scene, write_audio

import bltools
from bltools import InputError
from bltools.signals import corpus
from bltools.signals.autoregressive import all_pole
from bltools.signals.convolution import Convolver
from bltools.signals.speakers import speakers


@pytest.mark.parametrize(
    "device",
    [None, "cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))],
)
@given(taps=st.integers(1, 20000), samples=st.integers(1, 3000) | st.integers(1, 30000))
def test_convolution_is_that_of_scipy(taps, samples, device):
    generator = np.random.default_rng(taps)
    h, dry = (generator.standard_normal((2, 3, taps), "f4"), generator.standard_normal((2, taps - 1 + samples), "f4"))
    convolver = Convolver(taps, samples, 2, device)
    expected = np.array([[signal.convolve(x, channel, "valid") for channel in r] for x, r in zip(dry, h, strict=True)])
    assert error_db(convolver.apply(convolver.transform(h), dry), expected) < -100


def test_a_tone_keeps_its_pitch_and_gets_the_gain_of_its_distance():
    write_audio("tone.wav", 0.5 * np.sin(2 * np.pi * 1000 * np.arange(66150) / 44100), 44100)
    audio = clips(FREE, ONE_MIC, {"distance": 2}, signals="tone.wav", duration=1).array()[:, 0]
    assert (abs(np.fft.rfft(audio)).argmax(axis=1) == 1000).all()
    assert audio.std(axis=1) == pytest.approx(0.5 / np.sqrt(2) / (8 * np.pi), rel=0.02)


def test_clips_are_steady_unless_the_source_starts_with_them():
    room, place = {"size": [6, 5, 3], "rt60": 0.6}, {"distance": 2}
    steady, onset = (clips(room, sources=place, records=40, onset=on).array() ** 2 for on in (False, True))
    assert steady[..., :200].mean() == pytest.approx(steady[..., -200:].mean(), rel=0.15)
    assert onset[..., :75].max() < 1e-6 * onset.mean()
    assert onset[..., 100:300].mean() < 0.4 * onset[..., -200:].mean()


def test_clips_are_cut_where_the_source_is_active():
    for seed in range(3):
        write_audio(f"bursts/{seed}.wav", np.concatenate([np.zeros(40000), hiss(0.1, seed), np.zeros(40000)]))
    audio = clips(FREE, sources={"distance": 20}, records=40, signals="bursts", duration=0.02).array()
    assert audio.std(axis=2).min() > 0.08 * 0.1 / (80 * np.pi)


def test_silent_and_broken_files_are_passed_over_and_counted(caplog):
    for k in range(4):
        write_audio(f"set/good{k}.wav", hiss(seed=k))
    write_audio("set/silent.wav", np.full(16000, 0.2))
    write_audio("set/nan.wav", np.full(16000, np.nan), subtype="FLOAT")
    Path("set/broken.wav").write_text("not audio")
    made = clips(signals="set", records=30)
    assert all(name.startswith("good") for name in made.labels["file"].ravel())
    assert np.isfinite(made.array()).all() and "passed over 3" in caplog.text


def test_nothing_usable_is_an_immediate_error():
    Path("empty").mkdir()
    write_audio("silent/a.wav", np.zeros(8000))
    for name, message in (("empty", "no audio files"), ("silent", "is silent"), ("speach", "does not exist")):
        with pytest.raises(InputError, match=message):
            bltools.mix("never-opened.h5", signals=name)


def test_a_short_stereo_file_is_looped_and_its_louder_channel_used():
    write_audio("short.wav", [np.zeros(3200), hiss(0.2)], subtype="PCM_24")
    audio = clips(FREE, ONE_MIC, {"distance": 1}, signals="short.wav", duration=1).array()[:, 0]
    assert audio[:, :3200] == pytest.approx(audio[:, 3200:6400], abs=1e-6)
    assert audio.std() == pytest.approx(0.1 / (4 * np.pi), rel=0.1)


def test_a_messy_corpus():
    write_audio("c/dog/A.WAV", hiss(), format="NIST")
    write_audio("c/dog/b.flac", hiss(rate=22050), 22050)
    write_audio("c/cat/é.ogg", hiss())
    for name in ("dog/._A.WAV", ".DS_Store", "dog/A.txt"):
        Path("c", name).write_text("junk")
    os.symlink("..", "c/dog/loop")
    made = clips(signals="c", records=30).labels
    pairs = set(zip(made["file"].ravel(), made["class"].ravel(), strict=True))
    assert pairs == {("dog/A.WAV", "dog"), ("dog/b.flac", "dog"), ("cat/é.ogg", "cat")}


@pytest.mark.parametrize("count", [4, 30])
def test_no_speaker_is_in_two_splits_whatever_the_seed(count):
    for speaker in range(count):
        for chapter in range(2):
            write_audio(f"speech/s{speaker}/c{chapter}/a.wav", hiss(0.1))
    splits = {}
    for seed in (1, 2):
        made = clips(FREE, signals="speech", records=200, seed=seed).labels
        for file, split in zip(made["file"][:, 0], made["split"], strict=True):
            splits.setdefault(file.split("/")[0], set()).add(split)
    assert all(len(found) == 1 for found in splits.values())
    assert set.union(*splits.values()) == {"train", "validation", "test"}


def test_speakers_are_found_below_class_folders():
    files = [f"speech/s{k}/ch/a.wav" for k in range(10)] + [f"{name}/a.wav" for name in ("dog", "music", "siren")]
    assert speakers(files) == [f"speech/s{k}" for k in range(10)] + files[10:]


def test_a_single_file_is_cut_in_three():
    time = np.arange(160000) / 16000
    write_audio("one.wav", 0.5 * np.sin(2 * np.pi * time * np.select([time < 8, time < 9], [500, 1000], 2000)))
    made = clips(FREE, signals="one.wav", records=30, duration=0.5)
    pitches = 2 * abs(np.fft.rfft(made.array()[:, 0])).argmax(axis=1)
    assert set(zip(made.labels["split"], pitches, strict=True)) == {
        ("train", 500),
        ("validation", 1000),
        ("test", 2000),
    }


def test_a_large_corpus_opens_only_the_files_that_are_drawn(monkeypatch):
    write_audio("a.wav", hiss(0.3))
    write_audio("silent.wav", np.zeros(100))
    Path("big").mkdir()
    for k in range(2000):
        os.link("a.wav" if k % 2 else "silent.wav", f"big/{k}.wav")
    opened, real = set(), corpus.open_audio
    monkeypatch.setattr(corpus, "open_audio", lambda path: opened.add(path) or real(path))
    made = clips(FREE, signals="big")
    assert made.array().std(axis=2).min() > 0 and len(opened) < 50
    assert all(int(name[:-4]) % 2 for name in made.labels["file"].ravel())


def test_copies_keep_their_labels_and_differ_in_sound(rirs):
    one, two = (bltools.mix(rirs, signals=["bsar", "tones"], per_rir=3, samples=500, seed=1, threads=t) for t in (1, 2))
    assert one.labels["id"].tolist() == list(range(60)) and set(one.labels["class"].ravel()) == {"bsar", "tones"}
    assert np.array_equal(one.labels["azimuth"][::3], rirs.labels["azimuth"])
    assert np.array_equal(one.array(), two.array()) and len(np.unique(one.array()[:, 0, 0])) == 60


def test_interferers_are_as_far_down_as_asked():
    responses = bltools.rir(scene(ROOM, DISC, interferers={"count": 2, "position": "random"}), records=4, seed=1)
    assert responses.bulk.shape[1] == 3 and responses.labels["azimuth"].shape == (4, 1)
    clean, mixed = (bltools.mix(responses, signals="bsar", sir=sir, seed=1).array() for sir in ("inf", 7))
    assert 10 * np.log10((clean**2).sum(axis=(1, 2)) / ((mixed - clean) ** 2).sum(axis=(1, 2))) == pytest.approx(
        7, abs=0.01
    )
    with pytest.raises(InputError, match="no interferers"):
        clips(interferers="noise")


def test_the_autoregressive_filter_is_that_of_scipy():
    excitation, polynomial = np.random.default_rng(0).standard_normal((3, 50)), np.array([1, -1.2, 0.5])
    assert all_pole(excitation, np.tile(polynomial, (3, 1))) == pytest.approx(
        signal.lfilter([1], polynomial, excitation.ravel())
    )


def test_bsar_is_low_heavy_and_modulated_like_speech():
    audio = clips(FREE, ONE_MIC, signals="bsar", duration=2).array()[:, 0]
    spectrum = (abs(np.fft.rfft(audio)) ** 2).mean(axis=0)
    assert spectrum[:4000].sum() > 5 * spectrum[8000:].sum()
    assert np.ptp(np.log10(audio.reshape(10, -1, 800).std(axis=2)), axis=1).min() > 0.4


def test_every_real_format_that_libsndfile_reads(outside_data, caplog):
    made = clips(FREE, signals=outside_data / "formats", records=300)
    assert made.array().std(axis=2).min() > 0
    assert {Path(name).suffix.lower() for name in made.labels["file"].ravel()} >= {
        ".mp3",
        ".opus",
        ".sph",
        ".aiff",
        ".flac",
    }
