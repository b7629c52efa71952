"""Reverberation time, the diffuse tail, and diffuse fields."""

import h5py
import numpy as np
import pyroomacoustics as pra
import pytest
from pyroomacoustics.experimental import measure_rt60
from scipy import signal
from support import DISC, LINE, ONE_MIC, clips, scene

import bltools
from bltools.acoustics.diffuse import coherence
from bltools.geometry.directions import sphere_points


def t30(made):
    """For each record, the median over its microphones."""
    rate = made.header.sample_rate
    return np.array([np.median([measure_rt60(h, rate, decay_db=30) for h in record[0]]) for record in made.array()])


@pytest.mark.parametrize(
    "room",
    [
        {"size": [6, 5, 3], "rt60": 1.0},
        {"size": [4, 7, 2.8], "rt60": 0.1},
        {"size": [3, 3, 2.5], "rt60": 2.0},
        {"size": [20, 2, 2.6], "rt60": 0.7},
        {"size": [6, 5, 3], "rt60": 0.5, "reflection": "negative"},
        {"size": [6, 5, 3], "rt60": 0.8, "air_absorption": True},
        {"floor": [[0, 0], [6, 0], [6, 3], [3, 3], [3, 6], [0, 6]], "height": 3, "rt60": 0.6},
    ],
)
def test_a_room_measures_the_time_that_was_asked_for(room):
    made = bltools.rir(scene(room, ONE_MIC), records=21, seed=1)
    assert np.median(t30(made)) == pytest.approx(room["rt60"], rel=0.05)
    assert len(set(made.labels["absorption"])) == 1


def test_so_does_each_random_room():
    sizes = [([3, 3, 2.4], [10, 10, 4]), ([12, 1.8, 2.4], [30, 3, 3.2]), ([10, 10, 2.4], [25, 25, 3.2])]
    rooms = [{"size": {"min": low, "max": high}, "rt60": {"min": 0.2, "max": 1.2}} for low, high in sizes]
    made = bltools.rir(scene(rooms, LINE), records=60, seed=1)
    assert np.mean(abs(t30(made) / made.labels["rt60"] - 1) < 0.05) >= 0.9


def test_a_fixed_room_has_the_same_walls_whatever_the_seed():
    first, second = (bltools.rir(scene({"size": [6, 5, 3], "rt60": 0.4}, DISC), records=2, seed=s) for s in (1, 2))
    assert first.labels["absorption"][0] == second.labels["absorption"][1]


def test_the_named_formulas():
    def absorption(method):
        room = {"size": [7, 10, 3.7], "rt60": 0.5, "method": method}
        return bltools.rir(scene(room, DISC), records=1).labels["absorption"][0]

    sabine = pra.inverse_sabine(0.5, [7, 10, 3.7])[0]
    assert absorption("sabine") == pytest.approx(sabine)
    assert absorption("eyring") == pytest.approx(1 - np.exp(-sabine))
    assert absorption("lehmann") == pytest.approx(0.43, abs=0.015)


def test_an_impossible_time_gives_the_shortest_possible():
    with pytest.raises(bltools.InputError, match=r"shortest is 0\.108 s"):
        bltools.rir(scene({"size": [4, 7, 2.8], "rt60": 0.1, "method": "sabine"}, DISC))


def test_the_label_of_a_room_with_given_walls_is_near_its_measure():
    made = bltools.rir(scene({"size": [6, 5, 3], "absorption": 0.3}, ONE_MIC), records=9, seed=1)
    assert np.median(t30(made)) == pytest.approx(made.labels["rt60"][0], rel=0.1)


def test_the_tail_takes_over_past_the_budget_and_the_file_says_so(caplog):
    bltools.rir(scene({"size": [3, 3, 2.5], "rt60": 2}, DISC), records=2).save("small.h5")
    assert "diffuse tail" in caplog.text
    with h5py.File("small.h5") as file:
        assert 0.1 < file["labels/tail_start"][0] < 0.5
    for room in ({"size": [7, 10, 3.7], "rt60": 0.5}, {"size": [4, 4, 2.5], "rt60": 0.8}):
        assert np.isinf(bltools.rir(scene(room, DISC), records=1).labels["tail_start"][0])


# Cardioids that face along the floor favour the slowest rays, which the tail does not model.
@pytest.mark.parametrize(("directivity", "decibels"), [(1, 1), (0.5, 1.5)])
def test_the_tail_has_the_level_and_decay_of_the_images_that_it_replaces(directivity, decibels):
    def levels(budget):
        room, source = {"size": [5, 4, 3], "absorption": 0.2}, {"directivity": directivity}
        spec = scene(
            room, DISC | {"directivity": directivity}, source, simulation={"duration": 0.4, "image_budget": budget}
        )
        h = bltools.rir(spec, records=12, seed=1).array()
        h = signal.sosfilt(signal.butter(4, [500, 6000], "band", fs=16000, output="sos"), h)
        return 10 * np.log10((h.reshape(-1, 8, 800) ** 2).mean(axis=(0, 2)))

    assert levels(2000) == pytest.approx(levels(1e6), abs=decibels)


@pytest.mark.parametrize("reflection", ["positive", "negative"])
def test_no_thump_marks_the_start_of_the_tail(reflection):
    made = bltools.rir(scene({"size": [3, 3, 2.5], "rt60": 2, "reflection": reflection}, ONE_MIC), records=10, seed=1)
    start = round(made.labels["tail_start"][0] * 16000)
    before, after = (made.array()[..., first : first + 400].std() for first in (start - 400, start))
    assert after / before == pytest.approx(0.9, abs=0.1)


def coherence_error(audio, mics):
    """The worst gap between the measured complex coherence of (records, mics, samples) and sin(kd) / kd."""
    hertz, _, spectra = signal.stft(audio, 16000, nperseg=128)
    cross = np.einsum("raft,rbft->fab", spectra, spectra.conj())
    power = np.einsum("faa->fa", cross).real
    expected = np.sinc(2 * hertz[:, None, None] * np.linalg.norm(mics[:, None] - mics, axis=2) / 343)
    return abs(cross / np.sqrt(power[:, None] * power[..., None]) - expected)[2:-1].max()


def test_the_tail_is_diffuse():
    made = bltools.rir(scene({"size": [3, 3, 2.5], "rt60": 2}, LINE), records=150, seed=1)
    assert coherence_error(made.array()[:, 0, :, 6000:14000], made.header.mics) < 0.05


@pytest.mark.parametrize("kind", ["diffuse", "coloured"])
def test_diffuse_noise_is_diffuse(kind):
    clean = clips(array=LINE, records=60, duration=2)
    noise = bltools.augment(clean, snr=0, noise=kind, seed=1).array() - clean.array()
    assert coherence_error(noise, clean.header.mics) < 0.05


def test_the_coherence_of_directional_microphones_is_an_integral_over_directions():
    generator = np.random.default_rng(0)
    mics, patterns, ways = (generator.normal(0, 0.05, (3, 3)), generator.normal(0, 0.5, (3, 4)), sphere_points(2))
    heard = (patterns[:, :1] + patterns[:, 1:] @ ways.T) * np.exp(30j * mics @ ways.T)
    assert coherence(mics, np.array([30.0]), patterns)[0] == pytest.approx(heard @ heard.conj().T / len(ways), abs=1e-3)
