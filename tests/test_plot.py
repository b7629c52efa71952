from pathlib import Path

import numpy as np
import pytest
from support import DISC, ROOM, clips, refusal, scene, shell

import bltools
from bltools import InputError


def test_each_kind_of_file_gets_its_picture(stored):
    room = bltools.plot(stored / "rirs.h5", output="room.svg").axes[0]
    assert len(room.collections[0].get_offsets()) == 200 and Path("room.svg").read_text().startswith("<?xml")
    decay = bltools.plot(stored / "rirs.h5", kind="response").axes[1].lines[0].get_xydata()
    assert decay[decay[:, 1] > -30][-1, 0] == pytest.approx(0.1, abs=0.025)
    power = bltools.plot(clips(sources={"azimuth": 70}, records=1)).axes[0].images[0].get_array()
    assert abs(power.mean(axis=1).argmax() - 70) < 4
    curve = bltools.plot(stored / "model.h5").axes[1].lines[0].get_ydata()
    assert np.array_equal(curve, bltools.load(stored / "model.h5").curves["validation_error"])
    assert [a.get_title() for a in bltools.plot(stored / "model.h5", layers=[2], filters=[0, 5]).axes[:2]] == [
        "layer 2, filter 0",
        "layer 2, filter 5",
    ]


def test_errors_are_drawn_as_they_are_scored():
    made = bltools.augment(clips(sources={"azimuth": {"values": [30, 90, 200]}}, records=9), snr=[-10, 0], seed=1)
    found = [bltools.baseline(made, method=method) for method in ("srp-phat", "music")]
    drawn = np.concatenate([line.get_ydata() for line in bltools.plot(*found).axes[0].lines])
    assert drawn.tolist() == [row["mean"] for row in bltools.score(*found, by="snr")]
    cells = bltools.plot(*found, by=["azimuth", "snr"], classes=90).axes[1].images[0].get_array()
    assert cells.T.ravel().tolist() == [
        row["accuracy"] for row in bltools.score(found[1], by=["azimuth", "snr"], classes=90)
    ]
    circle = bltools.plot(found[0], kind="polar").axes[0].lines[1].get_ydata()
    assert circle[0] == bltools.score(found[0])[0]["median"]


def test_a_class_points_where_it_should(stored):
    model = bltools.train(stored / "clips.h5", init=stored / "model.h5", classes=4, steps=80, seed=1)
    for line in bltools.plot(model, stored / "clips.h5").axes[0].lines:
        mean = (np.exp(1j * line.get_xdata()) * line.get_ydata()).sum()
        assert abs((np.angle(mean, deg=True) - float(line.get_label()[:-1]) + 180) % 360 - 180) < 25


def test_tracks_and_paths():
    rirs = bltools.rir(scene(ROOM, DISC, {"path": "random"}, motion={"duration": 1}), records=1, seed=1)
    assert len(bltools.plot(rirs).axes[0].collections[1].get_offsets()) == 11
    tracks = bltools.track(bltools.baseline(bltools.mix(rirs, signals="noise"), window=0.1))
    assert [text.get_text() for text in bltools.plot(tracks).legends[0].texts] == ["truth", "track 0"]


def test_names_stay_text_and_wrong_requests_are_refused(stored):
    for name in ("$\\bad$.h5", "b.h5"):
        bltools.baseline(stored / "clips.h5").save(name)
    result = shell("bl plot *.h5 --by rt60")
    assert result.returncode == 0 and Path("plot.png").read_bytes()[1:4] == b"PNG"
    assert "unknown suffix" in refusal(shell("bl plot b.h5 -o b.h5"))
    with pytest.raises(InputError, match=r"needs model, but .* holds predictions"):
        bltools.plot("b.h5", kind="filters")
