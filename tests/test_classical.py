"""The classical methods against pyroomacoustics, plane waves and real recordings."""

import numpy as np
import pyroomacoustics as pra
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from support import DISC, LINE, ROOT, SOLID, apart, clips, estimates, plane_wave, vector

import bltools
from bltools import InputError
from bltools.acoustics.array_spec import Shape
from bltools.localize.classical import BORROWED
from bltools.localize.classical import METHODS as ALL_METHODS

RING, ROW, TETRAHEDRON = (Shape.model_validate(spec).geometry.mics for spec in (DISC, LINE, SOLID))
IRREGULAR = np.array([[0, 0, 0], [0.15, 0.01, 0], [0.04, 0.05, 0], [0.1, -0.03, 0]])
METHODS = [name for name in ALL_METHODS if name not in BORROWED]
every_method = pytest.mark.parametrize("method", METHODS)


def locate(audio, mics, **options):
    found = estimates(bltools.baseline(audio, array=mics, **{"rate": 16000, "window": "all"} | options))
    return found["azimuth"].squeeze(), found["elevation"].squeeze()


@pytest.mark.parametrize(("method", "peer"), [("srp-phat", "SRP"), ("music", "MUSIC"), ("normmusic", "NormMUSIC")])
@pytest.mark.parametrize(("nfft", "search"), [(1024, "auto"), (1024, "horizon"), (256, "horizon")])
def test_agreement_with_pyroomacoustics(method, peer, nfft, search):
    responses = bltools.rir(ROOT / "examples/paper.yaml", records=100, seed=1)
    frames = bltools.augment(bltools.mix(responses, signals="bsar", samples=1024, seed=1), snr="0:30", seed=1)
    ours = estimates(bltools.baseline(frames, method=method, band=(100, 4000), nfft=nfft, search=search))["azimuth"]
    doa = pra.doa.algorithms[peer](frames.header.mics[:, :2].T, 44100, nfft, azimuth=np.radians(np.arange(360)))
    theirs = []
    for frame in frames.array():
        doa.locate_sources(signal.stft(frame, nperseg=nfft, boundary=None)[2], freq_range=[100, 4000])
        theirs.append(np.degrees(doa.azimuth_recon[0]))
    assert np.mean(apart(ours[:, 0], theirs) <= 1.001) >= 0.98


@every_method
def test_an_off_axis_source_in_a_room_of_pyroomacoustics(method):
    room = pra.ShoeBox([6, 5, 3], fs=16000, materials=pra.Material(0.5), max_order=12)
    centre = np.array([3.2, 2.2, 1.4])
    room.add_source(centre + 1.5 * vector(117), signal=np.random.default_rng(0).standard_normal(16000))
    room.add_microphone_array((centre + RING).T)
    room.simulate()
    assert apart(locate(room.mic_array.signals, RING, method=method)[0], 117) <= 3


@every_method
@pytest.mark.parametrize(
    ("mics", "source", "expected"),
    [
        (TETRAHEDRON, (0, 0), (0, 0)),
        (TETRAHEDRON, (90, 45), (90, 45)),
        (TETRAHEDRON, (233, -58), (233, -58)),
        (RING, (70, -30), (70, 30)),
        (RING, (200, 65), (200, 65)),
        (IRREGULAR, (50, 40), (50, 40)),
        (ROW, (300, 0), (60, np.nan)),
        (ROW[:, [1, 0, 2]], (140, 0), (40, np.nan)),
        (RING[:, [0, 2, 1]], (300, -20), (60, -20)),
    ],
)
def test_conventions(method, mics, source, expected):
    azimuth, elevation = locate(plane_wave(mics, *source), mics, method=method)
    assert apart(azimuth, expected[0]) <= 1
    assert elevation == pytest.approx(expected[1], abs=1.5, nan_ok=True)


@given(st.sampled_from(list(METHODS)), st.permutations(range(7)), st.integers(-8, 8), st.integers(0, 359))
def test_channel_order_and_gain_change_nothing_and_turning_turns_the_answer(method, order, decades, turn):
    audio = plane_wave(RING, 20, noise=0.3)
    turned = RING @ np.array([vector(turn), vector(turn + 90), [0, 0, 1]])
    found = locate(audio[order] * 10.0**decades, turned[order], method=method)[0]
    assert apart(found, locate(audio, RING, method=method)[0] + turn) < 1e-6


@pytest.mark.parametrize("method", ["srp-phat", "gcc-phat", "gcc", "normmusic"])
@pytest.mark.parametrize("bits", [16, 32])
def test_phat_does_not_blow_up_empty_bins(method, bits):
    noise = plane_wave([[0, 0, 0]], 0, seconds=1, band=(500, 1500), noise=0)[0]
    audio = np.round(np.stack([noise[5:], noise[:-5]]) * 2.0 ** (bits - 1)) / 2.0 ** (bits - 1)
    azimuth = locate(audio, np.array([[0, 0, 0], [0.2, 0, 0]]), method=method)[0]
    assert -0.2 * np.cos(np.radians(azimuth)) / 343 * 16000 == pytest.approx(5, abs=0.2)


@every_method
def test_two_identical_channels_are_broadside(method):
    assert locate(plane_wave(np.zeros((1, 3)), 0).repeat(2, axis=0), ROW[:2], method=method)[0] == 90


@pytest.mark.parametrize("method", ["srp-phat", "music", "normmusic"])
def test_two_sources(method):
    audio = plane_wave(2 * RING, 40) + plane_wave(2 * RING, 160, seed=1)
    assert np.sort(locate(audio, 2 * RING, method=method, sources=2)[0]) == pytest.approx([40, 160], abs=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "music", "sources": 2}, "more microphones than sources"),
        ({"method": "musik"}, "did you mean 'music'"),
        ({"band": (9000, 12000)}, "holds no bin"),
        ({"band": (4000, 100)}, "low:high"),
        ({"nfft": 16384}, "shorter than the FFT"),
    ],
)
def test_impossible_settings(options, message):
    with pytest.raises(InputError, match=message):
        locate(plane_wave(ROW[:2], 30), ROW[:2], **options)


def test_clips_are_always_answered_and_can_be_cut_into_windows():
    drowned = bltools.augment(clips(), snr=-60)
    assert not np.isnan(estimates(bltools.baseline(drowned))["azimuth"]).any()
    rows = bltools.baseline(drowned, window=0.1, hop=0.05).rows()
    assert rows.labels["id"].tolist() == np.repeat(range(10), 4).tolist()
    assert rows.labels["time"][:4] == pytest.approx([0.05, 0.1, 0.15, 0.2])


@pytest.mark.parametrize("method", ["srp-phat", "music", "normmusic"])
def test_a_real_talker(method, outside_data):
    folder = outside_data / "measured/respeaker_one_source"
    found = estimates(bltools.baseline(folder, array=folder / "mics.csv", method=method, window="all"))["azimuth"]
    assert len(found) == 6 and apart(found, 180).max() <= 5
