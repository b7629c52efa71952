import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BL, SOLID, apart, estimates, refusal, shell

import bltools
from bltools.storage.files import Header, Predictions, Rows

TIME = np.arange(100) / 10


def predictions(azimuth, truth=None, confidence=0.95, elevation=0.0, time=TIME, records=0):
    azimuth = np.reshape(azimuth, (len(time), -1)) % 360
    labels = {"id": np.zeros(len(time), int) + records, "time": time}
    if truth is not None:
        labels["azimuth"] = np.reshape(truth, (len(time), -1)) % 360
    found = {"azimuth": azimuth, "elevation": azimuth * 0 + elevation, "confidence": np.isfinite(azimuth) * confidence}
    return Predictions(
        Header("predictions", 16000, np.array(SOLID["mics"])), "test", lambda: [Rows(labels, found)], len(time)
    )


def noisy(truth, seed=0):
    return truth + np.random.default_rng(seed).normal(0, 3, np.shape(truth))


def test_a_track_is_smoother_than_its_estimates_across_north_and_ignores_wild_ones():
    truth = 300 + 12 * TIME
    seen = noisy(truth)
    seen[[20, 50, 75]] += 120
    (row,) = bltools.score(bltools.track(predictions(seen, truth, 0.8), sources=1, start=0.5))
    assert row["rms"] < 2.4 and (row["missed"], row["id_switches"]) == (0, 0)


def test_a_track_bridges_a_pause_ends_after_a_long_one_and_comes_back_under_its_id():
    seen = np.where((TIME < 2) | ((TIME >= 3) & (TIME < 4)) | (TIME >= 8), 90.0, np.nan)
    seen[TIME >= 9] = 200
    found = estimates(bltools.track(predictions(seen), bridge=1.55))
    assert found["track"][:, 0].tolist() == [0] * 55 + [-1] * 25 + [0] * 20 and found["track"][-1].tolist() == [
        0,
        1,
        -1,
        -1,
    ]
    assert found["confidence"][29, 0] < 0.6 * found["confidence"][19, 0]


def test_two_tracks_keep_their_ids_as_they_cross_whatever_order_the_estimates_have():
    truth = np.stack([20 * TIME, 200 - 20 * TIME], axis=1)
    seen = np.random.default_rng(0).permuted(noisy(truth), axis=1)
    found = estimates(bltools.track(predictions(seen)))
    order = np.argsort(found["azimuth"][20, :2])
    assert apart(found["azimuth"][-1, order], truth[-1]).max() < 6 and set(found["track"].ravel()) == {-1, 0, 1}


def test_an_unsure_estimate_starts_no_track():
    seen = np.where(np.arange(100) % 20 == 0, 50.0, np.nan)
    assert np.isnan(estimates(bltools.track(predictions(seen, confidence=0.6)))["azimuth"]).all()


@given(st.integers(1, 99), st.integers(0, 999), st.floats(0, 360))
def test_tracking_is_causal_and_turns_with_the_scene(length, seed, turn):
    seen = np.random.default_rng(seed).choice([10.0, 25, 140, np.nan], (100, 2)) + noisy(np.zeros((100, 2)), seed)
    whole, part = (
        estimates(bltools.track(p)) for p in (predictions(seen), predictions(seen[:length] + turn, time=TIME[:length]))
    )
    assert np.array_equal(whole["track"][:length], part["track"])
    assert np.nan_to_num(apart(whole["azimuth"][:length] + turn, part["azimuth"])).max() < 1e-4


def test_each_record_starts_afresh_and_the_zenith_is_no_edge():
    seen = np.where(TIME < 5, 10.0, 190.0)
    assert (estimates(bltools.track(predictions(seen, time=TIME % 5, records=TIME >= 5)))["track"][:, 1] == -1).all()
    over = predictions(seen, elevation=90 - 5 * abs(TIME[:, None] - 4.95))
    assert set(estimates(bltools.track(over))["track"].ravel()) == {-1, 0}


def line(time, source, azimuth):
    row = {"record": "-", "time": time, "source": source, "azimuth": azimuth, "elevation": None, "confidence": 1.0}
    return json.dumps(row) + "\n"


def test_a_live_pipe_answers_each_window_as_it_ends():
    with subprocess.Popen(
        [*BL, "track"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as process:
        process.stdin.write(line(0, 0, 40) + line(0, 1, None))
        for time in (1, 2, 3):
            process.stdin.write(line(time, 0, 40) + line(time, 1, None))
            rows = [json.loads(process.stdout.readline()) for _ in range(1 + (time == 1))]
            assert rows[-1] == json.loads(line(time, 0, 40))
        process.stdin.close()
        assert process.stdout.read() == ""
    assert process.returncode == 0


def test_text_and_hdf5_give_the_same_tracks_and_other_text_is_refused():
    seen = noisy(10 * TIME).round(1) % 360
    predictions(seen, confidence=1.0, elevation=np.nan).save("a.h5")
    Path("a.jsonl").write_text("".join(line(t, 0, a).replace('"-"', "0") for t, a in zip(TIME, seen, strict=True)))
    first, second = (shell(f"bl track {name} --format csv").stdout for name in ("a.h5", "a.jsonl"))
    assert first == second and len(first.splitlines()) == 101
    assert "line 1 is not an estimate" in refusal(shell("echo record,time | bl track"))
    with pytest.raises(bltools.InputError, match="time goes back"):
        bltools.track(predictions(seen, time=TIME[::-1])).rows()
