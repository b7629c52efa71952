import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bltools
from bltools import InputError
from bltools.geometry.arrays import circle, line
from bltools.storage.files import Header, Predictions, Rows, take

SOLID = np.eye(4)[:, :3] / 10


def predictions(truth, found, mics=SOLID, method="m", elevations=(0, np.nan), parts=1, **labels):
    truth, found = (np.array(angles, float).reshape(len(truth), -1) for angles in (truth, found))
    labels = {"id": np.arange(len(truth)), "azimuth": truth, "elevation": truth * 0 + elevations[0]} | labels
    estimates = {"azimuth": found, "elevation": found * 0 + elevations[1], "confidence": np.ones_like(found)}
    labels = {name: np.asarray(column) for name, column in labels.items()}
    rows = [Rows(take(labels, r), take(estimates, r)) for r in np.array_split(np.arange(len(truth)), parts)]
    return Predictions(Header("predictions", 16000, mics, name=method + ".h5"), method, lambda: rows)


@given(st.lists(st.floats(0, 360), min_size=1, max_size=20), st.floats(-89, 89))
def test_a_set_against_itself(azimuths, elevation):
    (row,) = bltools.score(predictions(azimuths, azimuths, elevations=(elevation, elevation)))
    assert (row["mean"], row["great_circle_mean"], row["within_5"]) == pytest.approx((0, 0, 1), abs=1e-6)


def test_errors_wrap_around():
    assert bltools.score(predictions([359], [1]))[0]["mean"] == pytest.approx(2)


@pytest.mark.parametrize("parts", [1, 2])
def test_the_summary_in_any_batching(parts):
    (row,) = bltools.score(predictions([10, 10], [15, 100], parts=parts), threshold=20)
    expected = {"n": 2, "missed": 0, "mean": 47.5, "median": 47.5, "q1": 26.25, "q3": 68.75, "within_20": 0.5}
    assert row == pytest.approx(expected | {"method": "m", "rms": np.sqrt((25 + 8100) / 2)})


def test_a_miss_is_counted_as_180():
    (row,) = bltools.score(predictions([10, 10], [10, np.nan]))
    assert (row["n"], row["missed"], row["mean"], row["within_5"]) == (2, 1, 90, 0.5)


def test_what_an_array_cannot_tell_apart_is_no_error():
    assert bltools.score(predictions([300], [60], line(4, 0.05)))[0]["mean"] == pytest.approx(0, abs=1e-9)
    assert bltools.score(predictions([0], [60], line(4, 0.05), elevations=(60, np.nan)))[0]["mean"] == pytest.approx(
        0, abs=1e-9
    )
    (flat,) = bltools.score(predictions([70], [70], circle(6, 0.05), elevations=(-30, 30)))
    (solid,) = bltools.score(predictions([70], [70], elevations=(-30, 30)))
    assert (flat["great_circle_mean"], solid["great_circle_mean"]) == pytest.approx((0, 60), abs=1e-9)


def test_sources_are_matched_one_to_one_and_extra_guesses_do_not_help():
    assert bltools.score(predictions([[10, 100]], [[104, 8]]))[0]["mean"] == pytest.approx(3)
    assert bltools.score(predictions([[10, 12]], [[10]]))[0]["missed"] == 1
    assert bltools.score(predictions([[10]], [[50, 10]]))[0]["mean"] == pytest.approx(40)


def test_rows_by_labels_and_by_bins_of_drawn_ones():
    made = predictions(
        [0] * 100, range(100), snr=[np.inf, 5] * 50, kind=["a"] * 50 + ["b"] * 50, rt60=np.linspace(0.2, 1.19, 100)
    )
    rows = bltools.score(made, by=["snr", "kind"])
    assert [(row["snr"], row["kind"], row["mean"]) for row in rows] == [
        (5, "a", 25),
        (5, "b", 75),
        (np.inf, "a", 24),
        (np.inf, "b", 74),
    ]
    assert [(row["rt60"], row["n"]) for row in bltools.score(made, by="rt60")[:2]] == [("0.2:0.3", 10), ("0.3:0.4", 10)]
    with pytest.raises(InputError, match="did you mean 'snr'"):
        bltools.score(made, by="sn")


def test_records_that_one_model_saw_are_left_out_for_every_method(caplog):
    network = predictions([0, 0, 0], [0, 0, 9], method="net", fingerprint=[7, 8, 9], seen=[True, True, False])
    classical = predictions([0, 0, 0], [3, 50, 50], fingerprint=[9, 8, 7])
    assert [(row["n"], row["mean"]) for row in bltools.score(network, classical)] == [(1, 9), (1, 3)]
    assert "left out 2 of 3" in caplog.text
    assert bltools.score(network, include_seen=True)[0]["n"] == 3
