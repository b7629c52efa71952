"""Several sources, sources that start and stop, and things that move."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from support import DISC, FREE, LINE, ONE_MIC, ROOM, SOLID, apart, clips, error_db, estimates, scene, shell, write_audio

import bltools
from bltools import InputError


def labels(room, array, sources, records=200, seed=1, **rest):
    return bltools.rir(scene(room, array, sources, **rest), records=records, seed=seed).labels


def test_a_drawn_count_leaves_the_other_sources_out_of_labels_and_sound():
    made = bltools.rir(scene(ROOM, DISC, {"count": {"min": 0, "max": 3}}), records=200, seed=1)
    count, present = made.labels["count"], np.arange(3) < made.labels["count"][:, None]
    assert np.bincount(count).min() > 35 and np.array_equal(np.isfinite(made.labels["azimuth"]), present)
    assert np.array_equal(made.array().any(axis=(2, 3)), present)
    mixed = bltools.mix(made, signals="noise", duration=0.05)
    assert np.array_equal(mixed.array().any(axis=(1, 2)), count > 0)
    assert np.array_equal(mixed.labels["class"] == "noise", present)
    assert bltools.augment(mixed, snr=10).array()[count == 0].var() == pytest.approx(1e-6, rel=0.02)


@given(st.integers(2, 4), st.sampled_from([DISC, LINE]), st.integers(0, 99))
def test_sources_keep_their_separation_as_the_array_sees_it(count, array, seed):
    azimuth = labels(ROOM, array, {"count": count, "separation": 30}, 20, seed)["azimuth"]
    azimuth = np.minimum(azimuth, 360 - azimuth) if array is LINE else azimuth
    assert (apart(azimuth[:, None], azimuth[..., None]) + 99 * np.eye(count)).min() >= 30 - 1e-6


def test_listed_directions_that_collide_give_way():
    azimuth = labels(FREE, DISC, {"count": 2, "separation": 30, "azimuth": {"values": [0, 90, 180]}})["azimuth"]
    assert set(azimuth.ravel()) == {0, 90, 180} and (azimuth[:, 0] != azimuth[:, 1]).all()


def test_listed_sources_sound_in_their_own_time_at_their_own_level():
    sources = {
        "distance": 2,
        "each": [{"azimuth": 30, "stop": 0.5}, {"azimuth": 200, "distance": 1, "start": 1, "level": -6}],
    }
    made = clips(FREE, DISC, sources, records=1, duration=2)
    first, gap, second = (made.array()[0, :, a:b].std() for a, b in ((0, 7500), (8200, 16000), (16500, None)))
    assert 20 * np.log10(second / first) == pytest.approx(-6, abs=0.3) and gap < 1e-4 * first
    found = bltools.baseline(bltools.augment(made, snr=30), window=0.5, sources="auto")
    rows = found.rows()
    assert rows.labels["count"].tolist() == [1, 0, 1, 1] and np.nansum(rows.labels["azimuth"], axis=1).tolist() == [
        30,
        0,
        200,
        200,
    ]
    (row,) = bltools.score(found)
    assert (row["n"], row["f_score"], row["count_accuracy"]) == (3, 1, 1)


def test_turns_alternate_with_pauses():
    turns = labels(FREE, DISC, {"talk": {"min": 1, "max": 2}, "pause": 0.5, "start": 1, "stop": 30}, 5)["turns"][:, 0]
    whole = turns[:, :10]
    assert (whole[:, 0, 0] == 1).all() and whole[:, 1:, 0] - whole[:, :-1, 1] == pytest.approx(0.5)
    assert 1 <= np.diff(whole).min() < 1.2 and 1.8 < np.diff(whole).max() <= 2 and turns.max() == 30


def test_a_passing_tone_is_what_physics_says_with_its_doppler_shift_and_no_click():
    write_audio("tone.wav", 0.5 * np.sin(2 * np.pi * 2000 * np.arange(24000) / 16000), subtype="FLOAT")
    spec = scene(FREE, ONE_MIC, {"path": [[-2, 2, 0], [2, 2, 0]]}, motion={"duration": 1, "step": 0.025})
    heard = bltools.mix(bltools.rir(spec, records=1), signals="tone.wav").array()[0, 0]
    time = np.arange(16000) / 16000
    distance = np.hypot(4 * time - 2, 2)
    waves = np.stack([f(2 * np.pi * 2000 * (time - distance / 343)) / distance for f in (np.sin, np.cos)], axis=1) / (
        8 * np.pi
    )
    phase = np.linalg.lstsq(waves, heard)[0]
    assert np.hypot(*phase) == pytest.approx(1, abs=0.01) and error_db(heard, waves @ phase) < -33


def test_a_walk_through_a_room_has_no_clicks():
    write_audio("tone.wav", 0.5 * np.sin(2 * np.pi * 500 * np.arange(16000) / 16000), subtype="FLOAT")
    spec = scene(ROOM, DISC, {"path": "random"}, motion={"duration": 2})
    heard = bltools.mix(bltools.rir(spec, records=1, seed=1), signals="tone.wav").array()[0, 0]
    high = signal.sosfilt(signal.butter(8, 2000, "high", fs=16000, output="sos"), heard)[500:]
    assert abs(high).max() < 1e-3 * heard.std()


def test_a_path_that_goes_nowhere_sounds_like_a_still_source():
    array, common = DISC | {"position": [3, 2, 1]}, {"signals": "tones", "duration": 0.3, "seed": 1}
    still = bltools.mix(bltools.rir(scene(ROOM, array, {"position": [1, 1, 1]}), records=1), **common)
    moving = bltools.mix(
        bltools.rir(scene(ROOM, array, {"path": [[1, 1, 1]] * 2}, motion={"duration": 0.3}), records=1), **common
    )
    assert error_db(moving.array()[..., :-40], still.array()[..., :-40]) < -50


@pytest.mark.parametrize(
    ("array", "sources", "azimuths"),
    [
        ({"turn": 40}, {"azimuth": 100}, lambda time: 100 - 40 * time),
        ({}, {"path": [[2, -1, 1], [2, 1, 1]]}, lambda time: np.degrees(np.arctan2(time - 1, 2))),
        (
            {"path": [[0, 1, 0], [0, -9, 0]], "speed": 1},
            {"position": [2, 0, 1]},
            lambda time: np.degrees(np.arctan2(time - 1, 2)),
        ),
    ],
)
def test_windows_are_labelled_where_the_sound_comes_from(array, sources, azimuths):
    spec = scene(FREE, SOLID | array, sources, motion={"duration": 2})
    found = bltools.baseline(bltools.mix(bltools.rir(spec, records=1), signals="noise"), window=0.1)
    rows = found.rows()
    assert apart(rows.labels["azimuth"][:, 0], azimuths(rows.labels["time"])).max() < 0.05
    assert bltools.score(found)[0]["great_circle_rms"] < 1


@given(st.integers(0, 999))
def test_random_paths_are_smooth_inside_the_room_at_their_speed_and_clear_of_the_array(seed):
    made = labels(ROOM, DISC, {"path": "random", "speed": 1, "distance": 2}, 2, seed, motion={"duration": 20})
    path = made["source_path"][:, 0]
    steps = np.linalg.norm(np.diff(path, axis=1), axis=2)
    assert path.min() >= 0.1 and (path <= np.subtract(ROOM["size"], 0.1)).all() and made["path_distance"].min() > 0.4
    assert (
        steps.max() < 0.1001
        and steps.mean() > 0.098
        and np.median(np.linalg.norm(np.diff(path, 2, axis=1), axis=2)) < 0.01
    )
    assert path[:, 0] == pytest.approx(made["source_position"][:, 0])


def test_moving_records_pass_through_pipes_and_train_on_each_windows_own_direction(tmp_path):
    (tmp_path / "turning.yaml").write_text(
        "room: {rt60: 0}\narray: {preset: uma8, turn: 360}\nmotion: {duration: 1, step: 0.02}\nrecords: 20\nseed: 1"
    )
    assert shell("bl rir turning.yaml | tee rirs.h5 | bl mix --signals noise -o data.h5").returncode == 0
    assert bltools.load("rirs.h5").bulk.shape[:4] == (20, 1, 51, 7)
    assert bltools.train("data.h5", steps=100, seed=1).curves["validation_error"][-1] < 15
    with pytest.raises(InputError, match="end at 1 s"):
        bltools.mix("rirs.h5", signals="noise", duration=2)


@pytest.mark.parametrize(
    ("sources", "rest", "message"),
    [
        ({"count": 1.5}, {}, "whole numbers"),
        ({"count": 4, "separation": 150}, {}, "cannot all be 150° apart"),
        ({"path": [[1, 1, 1], [9, 1, 1]]}, {}, "source 0 on its path.*x = 6"),
        ({"path": [1, 1, 1]}, {}, "two or more waypoints"),
        ({"path": [[1, 1, 1], [2, 1, 1]], "azimuth": 3}, {}, "remove azimuth"),
        ({"start": 2, "stop": 1}, {}, "stop must come after"),
        ([{"azimuth": 1, "separation": 3}], {}, "beside each"),
        ({}, {"motion": {"duration": 3}}, "nothing moves"),
        ({"path": "random"}, {"motion": {"duration": 3600, "step": 0.002}}, "20,000 steps"),
    ],
)
def test_impossible_sources_are_refused(sources, rest, message):
    with pytest.raises(InputError, match=message):
        labels(ROOM, DISC, sources, 2, **rest)


def talkers(array, sources, records=6):
    return bltools.augment(clips(ROOM, array, sources, records, signals="bsar", duration=1), snr=20, seed=1)


def test_the_built_in_model_finds_two_sources_over_the_sphere():
    made = talkers(SOLID, [{"azimuth": 40, "elevation": 35}, {"azimuth": 250, "elevation": -20}])
    (row,) = bltools.score(bltools.infer(made, sources=2), threshold=12)
    assert row["recall"] == 1 and row["great_circle_mean"] < 6


def test_the_built_in_model_counts():
    made = talkers(DISC, {"count": {"values": [0, 1, 2, 3]}, "separation": 50}, 12)
    (row,) = bltools.score(bltools.infer(made, sources="auto"), threshold=10)
    assert row["count_accuracy"] > 0.8 and row["f_score"] > 0.9


def test_a_long_window_reports_each_talker_once():
    sources = [{"azimuth": 70, "stop": 2}, {"azimuth": 300, "start": 2}]
    found = estimates(bltools.infer(clips(ROOM, DISC, sources, 1, signals="bsar", duration=5), sources="auto"))
    assert apart(found["azimuth"][0, :2], [300, 70]).max() < 5 and np.isnan(found["azimuth"][0, 2:]).all()


def test_counts_that_a_method_cannot_give_are_refused(stored):
    for call, message in [
        (lambda: bltools.infer(stored / "clips.h5", model=stored / "model.h5", sources=2), "finds at most 1"),
        (lambda: bltools.baseline(stored / "clips.h5", method="music", sources="auto"), "must be told"),
        (lambda: bltools.baseline(stored / "clips.h5", sources="two"), "a number or auto"),
        (lambda: bltools.train(clips(sources={"count": 2})), "2 sources in a record"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
