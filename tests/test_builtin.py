"""The built-in model, and the algebra under it."""

import json

import numpy as np
import pyroomacoustics as pra
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import DISC, ROOM, SOLID, apart, clips, estimates, plane_wave, scene, vector

import bltools
from bltools.geometry.arrays import circle, line
from bltools.geometry.presets import PRESETS
from bltools.models.builtin import BUILT_IN
from bltools.models.spectra import describe
from bltools.models.steering import Steering

TETRAHEDRON, RING = np.array(SOLID["mics"]), PRESETS["uma8"].mics


def locate(audio, mics):
    found = estimates(bltools.infer(audio, array=mics, rate=16000, window="all"))
    return [found[name].item() for name in ("azimuth", "elevation", "confidence")]


def test_the_real_matrices_give_the_complex_quadratic_forms():
    hertz, generator = np.array([300.0, 1000, 3000, 6000]), np.random.default_rng(0)
    steering = Steering(TETRAHEDRON, hertz, torch.device("cpu"))
    parts = generator.standard_normal((2, 4, 4, 1, 2, 3), np.float32)
    outers, scales, _ = describe(*torch.as_tensor(parts), steering.whitening)
    agreement = steering.probes(steering.grid[None, [17]]) @ outers * scales

    a = np.exp(2j * np.pi * np.outer(hertz, TETRAHEDRON @ steering.grid[17].numpy()) / 343)
    w, x = steering.whitening.double().numpy(), (parts[0] + 1j * parts[1]).reshape(4, 4, 6)
    cross = np.einsum("fm,fvmn,fnt->fvt", a.conj(), w, x)
    norms = np.einsum("fm,fvmn,fn->fv", a.conj(), w, a)[..., None] * np.einsum("fmt,fvmn,fnt->fvt", x.conj(), w, x)
    assert agreement[:, 0].numpy() == pytest.approx(abs(cross) ** 2 / norms.real, abs=1e-3)


@pytest.mark.parametrize(
    ("mics", "source", "expected"),
    [
        (TETRAHEDRON, (0, 0), (0, 0)),
        (TETRAHEDRON, (90, 45), (90, 45)),
        (RING, (70, -30), (70, 30)),
        (PRESETS["uma16"].mics, (200, 60), (200, 60)),
        (circle(8, 0.25), (123, 40), (123, 40)),
        (RING[:, [0, 2, 1]], (300, -20), (60, -20)),
        (line(2, 0.1), (300, 0), (60, np.nan)),
        (line(32, 0.03)[:, [1, 0, 2]], (140, 0), (40, np.nan)),
    ],
)
def test_conventions_on_any_array(mics, source, expected):
    azimuth, elevation, confidence = locate(plane_wave(mics, *source, noise=0.1), mics)
    assert apart(azimuth, expected[0]) < 2 and confidence > 0.9
    assert elevation == pytest.approx(expected[1], abs=4, nan_ok=True)


@given(st.permutations(range(7)), st.integers(-8, 8))
def test_channel_order_and_gain_change_nothing(order, decades):
    audio = plane_wave(RING, 20, 10, seconds=0.1, noise=0.5)
    assert locate(audio[order] * 10.0**decades, RING[order]) == pytest.approx(locate(audio, RING), abs=0.05)


def test_an_off_axis_source_in_a_room_of_pyroomacoustics():
    room, centre = (
        pra.ShoeBox([6, 5, 3], fs=16000, materials=pra.Material(0.3), max_order=20),
        np.array([3.2, 2.2, 1.4]),
    )
    room.add_source(centre + 1.5 * vector(117, 10), signal=np.random.default_rng(0).standard_normal(16000))
    room.add_microphone_array((centre + RING).T)
    room.simulate()
    assert apart(locate(room.mic_array.signals[:, :16000], RING)[0], 117) < 3


def test_it_beats_the_classical_methods_and_knows_when_it_is_right():
    room = {"size": {"min": [4, 4, 2.5], "max": [9, 9, 4]}, "rt60": {"min": 0.3, "max": 0.7}}
    made = clips(
        room, {"preset": "respeaker-usb"}, {"distance": {"min": 1, "max": 3}}, 150, signals="bsar", duration=0.05
    )
    bltools.augment(made, snr="0,15", seed=1).save("test.h5")
    found = bltools.infer("test.h5")
    ours, *others = bltools.score(
        found, *(bltools.baseline("test.h5", method=m) for m in ("srp-phat", "music", "normmusic")), threshold=10
    )
    assert ours["mean"] < 0.85 * min(row["mean"] for row in others)
    rows = found.rows()
    is_right, confidence = apart(rows.estimates["azimuth"], rows.labels["azimuth"]) <= 10, rows.estimates["confidence"]
    assert is_right[confidence > 0.8].mean() > 0.8 and is_right[confidence < 0.4].mean() < 0.5
    assert confidence.mean() == pytest.approx(is_right.mean(), abs=0.12)  # 150 rooms leave about 0.03 to chance


def test_it_can_be_adapted_to_one_room():
    adapted = bltools.train(scene(ROOM, DISC), signals="bsar", init="builtin", steps=2, seed=1)
    assert adapted.config["arch"] == "steered" and adapted.curves["validation_error"][0] < 20
    assert not np.array_equal(adapted.weights["features.weight"], bltools.load(BUILT_IN).weights["features.weight"])


def test_the_file_is_small_and_names_no_machine():
    assert BUILT_IN.stat().st_size < 2e6
    assert '"/' not in json.dumps(bltools.info(BUILT_IN)["history"])
