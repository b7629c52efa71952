import numpy as np
import pytest
from scipy import signal
from support import FREE, LINE, clips, hiss, write_audio

import bltools
from bltools import InputError


def measured_snr(clean, noisy):
    return 10 * np.log10((clean**2).sum(axis=(1, 2)) / ((noisy - clean) ** 2).sum(axis=(1, 2)))


@pytest.mark.parametrize("noise", ["white", "diffuse", "coloured", "recorded"])
def test_a_list_makes_a_copy_at_each_level(noise):
    write_audio("recorded/fan.wav", hiss(5))
    clean = clips()
    noisy = bltools.augment(clean, snr="-1,2,5", noise=noise)
    assert noisy.labels["snr"].tolist() == [-1, 2, 5] * 10 and len(set(noisy.labels["id"])) == 30
    assert measured_snr(clean.array().repeat(3, axis=0), noisy.array()) == pytest.approx(noisy.labels["snr"], abs=0.01)


def test_ranges():
    clean = clips(FREE, records=2000, duration=0.002)
    assert np.isinf(clean.labels["snr"]).all()
    assert np.percentile(bltools.augment(clean, snr="0:30", seed=1).labels["snr"], [0, 50, 100]) == pytest.approx(
        [0, 15, 30], abs=1
    )
    amplitude = 10 ** ((5 - bltools.augment(clean, snr="5:inf", seed=1).labels["snr"]) / 20)
    assert np.percentile(amplitude, [0, 25, 50, 100]) == pytest.approx([0, 0.25, 0.5, 1], abs=0.03)


def test_noise_is_the_same_on_any_thread_and_different_in_every_record():
    clean = clips(duration=2, records=20)
    one, two = (bltools.augment(clean, snr=0, seed=5, threads=threads).array() for threads in (1, 2))
    assert np.array_equal(one, two)
    assert abs(np.corrcoef((one - clean.array()).reshape(140, -1)) - np.eye(140)).max() < 0.04


def test_noisy_clips_are_topped_up_to_the_level_on_their_label():
    clean = clips(duration=1)
    twice = bltools.augment(bltools.augment(clean, snr=6, seed=1), snr=3, seed=1)
    assert measured_snr(clean.array(), twice.array()) == pytest.approx(3, abs=0.1)
    with pytest.raises(InputError, match="already has an SNR of 3"):
        bltools.augment(twice, snr=10)


def test_a_recording_from_the_array_keeps_its_channels_and_a_mono_one_becomes_diffuse():
    write_audio("array.wav", np.outer([1, 0, 0, 2], hiss(5)), subtype="FLOAT")
    write_audio("mono.wav", hiss(60))
    clean = clips(array=LINE, duration=1)
    kept, spread = (
        bltools.augment(clean, snr=0, noise=n, seed=1).array() - clean.array() for n in ("array.wav", "mono.wav")
    )
    assert kept[:, 3] == pytest.approx(2 * kept[:, 0], abs=1e-6) and not kept[:, 1].any()
    hertz, squared = signal.coherence(spread[:, 0].ravel(), spread[:, 1].ravel(), 16000, nperseg=128)
    assert squared[1:] == pytest.approx(np.sinc(2 * hertz[1:] * 0.05 / 343) ** 2, abs=0.07)


def test_gain_and_phase_mismatch():
    clean = clips(FREE, records=100)
    before, after = (
        np.fft.rfft(clean.array()),
        np.fft.rfft(bltools.augment(clean, gain_error=2, phase_error=10, seed=1).array()),
    )
    change = (after * before.conj()).sum(axis=2) / (abs(before) ** 2).sum(axis=2)
    assert (20 * np.log10(abs(change))).std() == pytest.approx(2, rel=0.1)
    assert np.degrees(np.angle(change)).std() == pytest.approx(10, rel=0.1)


def test_clipping_is_at_one_level_for_all_channels():
    clean = clips().array()
    limit = abs(clean).max(axis=(1, 2), keepdims=True) / 10
    assert bltools.augment(clips(), clip=20).array() == pytest.approx(clean.clip(-limit, limit))


@pytest.mark.parametrize("snr", ["ten", "30:0", "1:2:3", "nan", "", "-inf:0", None])
def test_a_bad_snr(snr):
    with pytest.raises(InputError, match="--snr"):
        bltools.augment(clips(), snr=snr)
