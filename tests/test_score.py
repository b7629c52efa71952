import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bltools
from bltools import InputError
from bltools.geometry.arrays import circle, line
from bltools.storage.columns import take
from bltools.storage.files import Header, Predictions, Rows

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


def test_the_class_metrics_of_the_beamlearning_paper():
    # Eight classes have their edges at multiples of 45°.
    (row,) = bltools.score(predictions([10, 44, 46, 350], [22.5, 67.5, 157.5, np.nan]), classes=8)
    assert (row["accuracy"], row["misclassified"]) == (0.25, 3)
    assert row["class_error"] == pytest.approx((0 + 45 + 90 + 180) / 4)
    assert row["mean"] == pytest.approx((12.5 + 23.5 + 111.5 + 180) / 4)
    assert (row["adjacent"], row["boundary"]) == pytest.approx((1 / 3, (1 + 89 + 180) / 3))
    (row,) = bltools.score(predictions([30, 330, 180, 90], [32.4, 27.6, 178, 93], line(4, 0.08)), classes=37)
    assert row["accuracy"] == 0.75


def test_the_bootstrap_agrees_with_the_standard_error_and_is_not_fooled_by_copies():
    errors = np.random.default_rng(0).uniform(0, 20, 400)
    (row,) = bltools.score(predictions(errors * 0, errors), bootstrap=2000)
    assert row["mean_high"] - row["mean_low"] == pytest.approx(2 * 1.96 * errors.std() / 20, rel=0.07)
    copies = predictions(np.zeros(4000), errors.repeat(10), fingerprint=np.arange(400).repeat(10))
    assert bltools.score(copies, bootstrap=2000)[0]["mean_low"] == pytest.approx(row["mean_low"])


def test_precision_recall_and_counting():
    nan = np.nan
    truth, found = (
        [[10, 100], [10, nan], [nan, nan], [10, 16]],
        [[101, 11, nan], [12, 200, 8], [50, nan, nan], [13, 6, nan]],
    )
    (row,) = bltools.score(predictions(truth, found))
    assert (row["n"], row["false_alarms"], row["recall"], row["count_accuracy"]) == (5, 3, 1, 0.5)
    assert (row["precision"], row["f_score"]) == pytest.approx((5 / 8, 10 / 13))
    empty = bltools.score(predictions(truth, found, count=[2, 1, 0, 2]), by="count")[0]
    assert (empty["n"], empty["mean"], empty["false_alarms"], empty["f_score"]) == (0, None, 1, 0)


def test_a_solid_array_must_also_have_the_elevation_right_to_hit():
    recalls = [
        bltools.score(predictions([[10, 100]], [[10, 100]], mics, elevations=(0, 40)))[0]["recall"]
        for mics in (SOLID, circle(4, 0.04))
    ]
    assert recalls == [0, 1]


def test_identity_switches_are_counted_across_gaps_but_not_across_records():
    made = predictions([10] * 6, [10, 10, np.nan, 10, 10, 10], id=[0, 0, 0, 0, 0, 1])
    (rows,) = made.parts()
    rows.estimates["track"] = np.array([[0], [0], [-1], [1], [0], [5]])
    assert bltools.score(made)[0]["id_switches"] == 2


@given(st.integers(0, 9999), st.floats(0, 1))
def test_misses_and_false_alarms_never_improve_a_score(seed, confidence):
    generator = np.random.default_rng(seed)
    truth = np.where(generator.random((30, 3)) < 0.7, generator.uniform(0, 90, (30, 3)), np.nan)
    found = np.hstack([truth + generator.normal(0, 6, truth.shape), np.full((30, 1), np.nan)])

    def scores(azimuths):
        made = predictions(truth, azimuths)
        made.parts()[0].estimates["confidence"][:] = [0.5, 0.5, 0.5, confidence]
        (row,) = bltools.score(made)
        return np.array([-row["mean"], -row["rms"], row["within_5"], row["recall"], row["f_score"]])

    is_hit = abs(found - np.pad(truth, ((0, 0), (0, 1)))) < 2
    missed = np.where(is_hit & (generator.random(found.shape) < 0.3), np.nan, found)
    assert (scores(missed) <= scores(found)).all()
    assert (scores(np.where(np.arange(4) == 3, 225, found)) <= scores(found)).all()
