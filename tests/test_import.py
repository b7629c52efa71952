"""Real recordings in: `bl import` and `bl array`."""

from pathlib import Path

import numpy as np
import pytest
from support import apart, hiss, plane_wave, shell, write_audio

import bltools
from bltools import InputError
from bltools.geometry.arrays import line
from bltools.geometry.presets import PRESETS

MICS = PRESETS["uma8"].mics
TRUTH = "file,azimuth,elevation,room\na.wav,40,10,hall\nb.wav,-110.5,0,hall\nc.wav,130,0,lab\n"


@pytest.fixture
def takes():
    write_audio("takes/a.wav", np.hstack([plane_wave(MICS, 40, 10, 2), 1e-3 * plane_wave(MICS, 0, 0, 1)]))
    write_audio("takes/b.wav", plane_wave(MICS, 249.5, 0, 2.5, 48000), 48000)
    write_audio("takes/c.wav", plane_wave(MICS, 130, 0, 0.6))
    Path("takes/truth.csv").write_text(TRUTH)


def test_recordings_become_labelled_clips_without_their_pauses(takes):
    made = bltools.import_("takes", array="uma8")
    assert made.bulk.shape == (5, 7, 16000)
    assert made.labels["azimuth"].ravel().tolist() == [40, 40, 249.5, 249.5, 130]
    assert made.labels["start"].tolist() == [0, 1, 0, 1, 0]
    assert len(set(zip(made.labels["file"], made.labels["split"], strict=True))) == len(set(made.labels["split"])) == 3
    rows = bltools.score(bltools.baseline(made), by="room")
    assert [(row["room"], row["n"]) for row in rows] == [("hall", 4), ("lab", 1)] and max(r["mean"] for r in rows) < 1


def test_imported_clips_train_and_a_second_import_does_not_leak(takes):
    model = bltools.train(bltools.import_("takes", array="uma8", duration=0.1), steps=2)
    again = bltools.import_("takes", array="uma8", duration=0.25)
    assert [row["split"] for row in bltools.score(bltools.infer(again, model=model), by="split")] == ["test"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffDay one\r\n\r\nFile;Azimuth (°);Elevation_deg;Room\r\nA.WAV;40;10;hall\r\n"
        ";;;\r\nb;-110,5;0;hall\r\nc.wav;1,3e2;0;lab\r\n",
        'room\taz\tel\tfilename\nhall\t40°\t10\t"a.wav"\nhall\t249.5\t0\tb.wav\nlab\t130\t0\tC:\\takes\\c.wav\n',
    ],
)
def test_a_table_as_people_save_it(takes, text):
    Path("saved.csv").write_bytes(text.encode())
    clean, saved = (bltools.import_("takes", truth=name, array="uma8") for name in ("takes/truth.csv", "saved.csv"))
    assert all(
        np.array_equal(clean.labels[name], saved.labels[name]) for name in ("azimuth", "elevation", "room", "split")
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,angle\na.wav,4\n", "columns file and azimuth"),
        ("file,azimuth\na.wav,left\n", "line 2: azimuth is 'left'"),
        ("file,azimuth\na.wav,40,5\n", "line 2: more values"),
        ("file,azimuth\nz.wav,4\n", "line 2: the file 'z.wav' is not there"),
        ("file,azimuth (grad)\na.wav,4\n", "unknown unit"),
        ("file,azimuth,elevation\na.wav,4,120\n", "line 2: elevation is 120"),
    ],
)
def test_bad_tables(takes, text, message):
    Path("takes/truth.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        bltools.import_("takes", array="uma8")


def test_stretches_and_sources_that_sound_together():
    write_audio(
        "a.wav",
        np.hstack([plane_wave(MICS, 10, 0, 1), plane_wave(MICS, 100, 0, 1) + plane_wave(MICS, 250, 0, 1, seed=1)]),
    )
    Path("t.csv").write_text("file,azimuth,start,end\na.wav,10,0,1\na.wav,100,1,2\na.wav,250,1,2\n")
    made = bltools.import_("t.csv", array="uma8")
    np.testing.assert_array_equal(made.labels["azimuth"], [[10, np.nan], [100, 250]])
    (row,) = bltools.score(bltools.baseline(made, method="normmusic", sources=2))
    assert row["n"] == 3 and row["mean"] < 3


def test_measured_responses_feed_mix():
    for name, azimuth in (("r1", 75), ("r2", 300)):
        spec = {
            "sample_rate": 48000,
            "room": {"rt60": 0},
            "array": {"preset": "uma8"},
            "sources": {"azimuth": azimuth, "distance": 1},
        }
        write_audio(f"rirs/{name}.wav", bltools.rir(spec, records=1).array()[0, 0], 48000, subtype="FLOAT")
    Path("rirs/truth.csv").write_text("file,azimuth\nr1.wav,75\nr2.wav,300\n")
    assert shell("bl array uma8 -o rirs/mics.csv && bl import rirs --kind rirs --rate 16000 -o r.h5").returncode == 0
    assert bltools.load("r.h5").array()[:, 0, 0].sum(axis=1) == pytest.approx(1 / (4 * np.pi), rel=0.05)
    (row,) = bltools.score(bltools.baseline(bltools.mix("r.h5", signals="noise", per_rir=3)))
    assert row["n"] == 6 and row["mean"] < 1


def check(change, azimuths=(20, 110), mics=MICS):
    paths = [
        write_audio(f"{k}.wav", change(plane_wave(mics, azimuth, noise=0.3))) for k, azimuth in enumerate(azimuths)
    ]
    return bltools.array(mics, check=paths, azimuth=azimuths)


def test_a_sound_array_passes():
    facts = check(lambda audio: audio)
    assert facts["ok"] and apart(facts["azimuth"], [20, 110]).max() <= 1 and np.ptp(facts["levels"]) < 0.5


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (lambda audio: audio[[0, 2, 3, 4, 5, 6, 1]], "rotated: it reports azimuths +60°"),
        (lambda audio: audio[[0, 1, 6, 5, 4, 3, 2]], "mirrored about the 90° line"),
        (lambda audio: audio[[0, 1, 5, 3, 4, 2, 6]], "channels 2 and 5 are swapped"),
        (lambda audio: audio * np.c_[[1, 1, 1, -1, 1, 1, 1]], "channel 3 is inverted"),
        (lambda audio: audio * np.c_[[1, 1, 1, 1, 0, 1, 1]], "channel 4 is dead"),
        (lambda audio: audio * np.c_[[1, 0.25, 1, 1, 1, 1, 1]], "channel 1 is -12 dB"),
        (lambda audio: np.array([hiss(0.5, seed) for seed in range(7)]), "no single source"),
    ],
)
def test_each_fault_is_named_and_no_other(change, finding):
    facts = check(change)
    assert not facts["ok"] and finding in " ".join(facts["findings"]) and " or " not in " ".join(facts["findings"])


def test_one_direction_cannot_tell_a_rotation_from_a_mirror():
    findings = " ".join(check(lambda audio: audio[[0, 2, 3, 4, 5, 6, 1]], azimuths=[20])["findings"])
    assert "rotated" in findings and "mirrored" in findings and "another direction" in findings


def test_a_reversed_line():
    assert "reverse order" in check(lambda audio: audio[::-1], [50], line(4, 0.05))["findings"][1]


def test_listing_and_drawing():
    assert all(name in shell("bl array").stdout for name in ("uma8", "1 to 4 of 6", "libricss"))
    sketch = shell("bl array respeaker-usb -o a.png").stdout.split("↑")[1].splitlines()[1:]
    assert [row.split()[:2] for row in sketch if row.strip()] == [["4"], ["1", "3"], ["2"]]
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
