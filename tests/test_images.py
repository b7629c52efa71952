"""Responses against physics, a slow image sum, and pyroomacoustics."""

import numpy as np
import pyroomacoustics as pra
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from support import DISC, FREE, ONE_MIC, error_db, image_spectrum, scene, spectrum_at, vector

import bltools
from bltools.acoustics import images_torch
from bltools.acoustics.materials import air_absorption
from bltools.acoustics.scene import load_scene
from bltools.acoustics.simulator import Simulator
from bltools.chance import Draws

SIZE, SOURCE, CENTRE = [5.1, 4.3, 2.9], [3.7, 3.1, 1.9], [1.3, 1.1, 1.2]
WALLS = {"west": 0.3, "east": 0.5, "south": 0.4, "north": 0.7, "floor": 0.35, "ceiling": 0.6}
REFLECTION = np.sqrt(1 - np.reshape(list(WALLS.values()), (3, 2)))


def box(room=None, array=None, sources=None, rate=16000, **simulation):
    return scene(
        {"size": SIZE, "absorption": WALLS} | (room or {}),
        {"position": CENTRE} | (array or ONE_MIC),
        {"position": SOURCE} | (sources or {}),
        sample_rate=rate,
        simulation={"duration": 0.25, "highpass": 0} | simulation,
    )


def response(spec):
    return bltools.rir(spec, records=1, seed=0).array()[0, 0]


def error_against_images(h, rate=16000, mic=CENTRE, reflection=REFLECTION, top=0.4, **options):
    hertz = np.linspace(0, top * rate, 151)
    return error_db(spectrum_at(h, hertz, rate), image_spectrum(SIZE, SOURCE, mic, reflection, 0.25, hertz, **options))


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 96000])
def test_a_whole_response_is_the_image_sum(rate):
    assert error_against_images(response(box(rate=rate))[0], rate) < -60


def test_lagrange_is_accurate_only_at_low_frequencies():
    h = response(box(rate=44100, fractional_delay="lagrange"))[0]
    assert error_against_images(h, 44100, top=0.09) < -60
    assert -35 < error_against_images(h, 44100) < -15


def test_lagrange_taps():
    h = response(scene(FREE, ONE_MIC, {"distance": 40.5 * 343 / 16000}, simulation={"fractional_delay": "lagrange"}))
    expected = np.array([-5, 49, -245, 1225, 1225, -245, 49, -5]) / 2048
    assert h[0, 37:45] / h.sum() == pytest.approx(expected, abs=1e-6)


def test_negative_reflection():
    assert error_against_images(response(box({"reflection": "negative"}))[0], reflection=-REFLECTION) < -60


def test_temperature_sets_the_speed_of_sound():
    speed = 343 * np.sqrt(273.15 / 293.15)
    assert speed == pytest.approx(331.3, abs=0.3)
    assert error_against_images(response(box({"temperature": 0}))[0], speed=speed) < -60


def test_a_turned_array_with_directional_microphones_and_source():
    array = {"mics": [[0.1, 0, 0], [-0.1, 0, 0]], "heading": 40, "pitch": 20, "directivity": "cardioid"}
    h = response(box(array=array, sources={"directivity": 0.25, "facing": {"azimuth": 200, "elevation": -30}}))
    for channel, facing in zip(h, (vector(40, 20), -vector(40, 20)), strict=True):

        def gain(way, signs, facing=facing):
            return (0.5 + 0.5 * way @ facing) * (0.25 - 0.75 * way @ (signs * vector(200, -30)))

        assert error_against_images(channel, mic=CENTRE + 0.1 * facing, gain=gain) < -60


def test_position_errors_move_the_microphones_but_not_the_stated_geometry():
    made = bltools.rir(box(array={"mics": [[0, 0, 0]], "position_error": 0.01}), records=200, seed=1)
    errors = made.labels["mic_error"]
    assert errors.std() == pytest.approx(0.01, rel=0.1)
    assert not made.header.mics.any()
    assert error_against_images(made.array()[7, 0, 0], mic=CENTRE + errors[7, 0]) < -60


def test_each_octave_band_has_its_own_absorption():
    bands = [0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8]
    h = response(box({"absorption": bands}))[0]
    for hertz, absorption in zip(125 * 2 ** np.arange(1, 6), bands[1:], strict=False):
        near = hertz * np.linspace(0.98, 1.02, 9)
        expected = image_spectrum(SIZE, SOURCE, CENTRE, np.full((3, 2), np.sqrt(1 - absorption)), 0.25, near)
        assert error_db(spectrum_at(h, near, 16000), expected) < -35


def test_a_material_is_its_coefficients():
    coefficients = pra.Material("carpet_cotton").absorption_coeffs
    assert np.array_equal(response(box({"absorption": "Carpet_Cotton"})), response(box({"absorption": coefficients})))


def test_air_absorption_is_that_of_iso_9613():
    # The standard's table for 20 °C and 70%, in dB a kilometre, at 1, 2 and 4 kHz.
    assert 4343 * air_absorption(20, 70)[3:6] == pytest.approx([5.0, 9.0, 22.9], rel=0.02)
    h = response(scene(FREE | {"air_absorption": True, "humidity": 70}, ONE_MIC, {"distance": 100}))[0]
    assert 20 * np.log10(abs(spectrum_at(h, [4000], 16000)[0]) * 400 * np.pi) == pytest.approx(-2.3, abs=0.1)


def test_free_field_at_one_metre():
    h = response(scene(FREE, ONE_MIC, {"distance": 1}))[0]
    assert h.sum() == pytest.approx(1 / (4 * np.pi), rel=1e-3)
    assert -np.angle(spectrum_at(h, [100], 16000)[0]) / (2 * np.pi * 100) * 16000 == pytest.approx(46.65, abs=0.01)


@given(st.lists(st.floats(0.1, 0.9), min_size=6, max_size=6))
def test_source_and_microphone_can_change_places(shares):
    a, b = (np.reshape(shares, (2, 3)) * [[0.45, 1, 1]] + [[0, 0, 0], [0.5, 0, 0]]) * SIZE
    there, back = (box(None, ONE_MIC | {"position": list(p)}, {"position": list(q)}) for p, q in ((a, b), (b, a)))
    assert error_db(response(there), response(back)) < -55


def from_pyroom(room, mics, samples):
    """With its gain of 4π and its delay of 40 samples taken off."""
    room.add_source(SOURCE)
    room.add_microphone_array(np.transpose(mics))
    pra.constants.set("rir_hpf_enable", False)
    try:
        room.compute_rir()
    finally:
        pra.constants.set("rir_hpf_enable", True)
    return np.array([np.pad(h[0], (0, samples))[40 : 40 + samples] for h in room.rir]) / (4 * np.pi)


def lowpassed(h):
    return signal.lfilter(signal.firwin(101, 0.7), 1, h)


def test_a_box_agrees_with_pyroomacoustics():
    made = bltools.rir(box(array=DISC), records=1)
    room = pra.ShoeBox(SIZE, fs=16000, materials=pra.make_materials(**WALLS), max_order=45)
    assert error_db(lowpassed(made.array()[0, 0]), lowpassed(from_pyroom(room, made.header.mics + CENTRE, 4000))) < -40


def test_a_floor_plan_agrees_with_a_three_dimensional_room_of_pyroomacoustics():
    corners = [[0, 0], [6, 0], [6, 4.2], [2.5, 4.2], [2.5, 7], [0, 7]]
    ours = response(box({"size": None, "floor": corners, "height": 3, "absorption": 0.4}, duration=0.04))
    room = pra.Room.from_corners(np.transpose(corners), fs=16000, materials=pra.Material(0.4), max_order=7)
    room.extrude(3, materials=pra.Material(0.4))
    assert error_db(lowpassed(ours), lowpassed(from_pyroom(room, [CENTRE], 640))) < -35


def test_a_rectangular_floor_plan_is_a_box():
    corners = [[0, 0], [SIZE[0], 0], SIZE[:2], [0, SIZE[1]]]
    plan = response(box({"size": None, "floor": corners, "height": SIZE[2], "absorption": 0.2}))[0]
    exact = response(box({"absorption": 0.2}))[0]
    assert error_db(plan[:1200], exact[:1200]) < -45
    late = [signal.sosfilt(signal.butter(4, 500, "high", fs=16000, output="sos"), h)[3000:] for h in (plan, exact)]
    assert 20 * np.log10(late[0].std() / late[1].std()) == pytest.approx(0, abs=1.5)


def test_no_dc_builds_up():
    h = response(scene({"size": [3, 3, 2.5], "rt60": 0.8}, ONE_MIC))[0]
    assert abs(h[2000:4000].mean()) < 0.02 * h[2000:4000].std()


def test_the_high_pass_is_a_butterworth_filter():
    expected = signal.lfilter(*signal.butter(2, 80, "high", fs=16000), response(box(array=DISC)))
    assert error_db(response(box(array=DISC, highpass=80)), expected) < -100


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
@pytest.mark.parametrize(
    "spec",
    [
        box(array=DISC),
        box(fractional_delay="lagrange", image_budget=2000),
        box({"absorption": "curtains_velvet"}, DISC | {"directivity": 0.5}, {"directivity": 0.3}),
        scene(FREE, DISC),
    ],
)
def test_the_gpu_path_gives_what_the_cpu_kernel_does(spec, device, monkeypatch):
    monkeypatch.setattr(images_torch, "PAIRS", 20_000)
    parsed, draws = load_scene(spec)[0], Draws(1, np.arange(2))
    kernel, tensors = Simulator(parsed), Simulator(parsed, torch_device=device)
    labels = kernel.plan(draws)
    assert error_db(tensors.render((labels, draws)), kernel.render((labels, draws))) < -65
