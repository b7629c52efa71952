"""Other programs' files. Each test has a source off every axis, so that a mirrored or turned convention fails."""

import csv
import sys
from pathlib import Path

import h5py
import numpy as np
import onnxruntime
import pytest
import sofar
import soundfile
from support import DISC, FREE, LINE, ROOM, SOLID, apart, clips, estimates, plane_wave, scene, vector, write_audio

import bltools
from bltools import InputError
from bltools.geometry.presets import PRESETS

MICS = np.array(SOLID["mics"])
OFF_AXIS = {"azimuth": 117, "elevation": 25, "distance": 1.2}


def assert_heard_where_labelled(made, azimuth=117, elevation=25):
    assert made.labels["azimuth"][0, 0] == pytest.approx(azimuth, abs=0.01)
    assert made.labels["elevation"][0, 0] == pytest.approx(elevation, abs=0.01)
    made = bltools.mix(made, signals="noise", duration=0.2) if made.header.kind == "rirs" else made
    (row,) = bltools.score(bltools.baseline(made))
    assert row["great_circle_mean"] < 2


@pytest.mark.parametrize("form", ["wav", "acoular"])
def test_a_folder_of_clips_comes_back_as_it_was(form):
    made = clips(FREE, SOLID, OFF_AXIS, records=3)
    loud = bltools.from_arrays(made.array() * 200, MICS, 16000, **made.labels)
    back = bltools.import_(bltools.export(loud, "out", format=form), duration=0.25)
    assert abs(loud.array()).max() > 1.5 and np.array_equal(back.array(), loud.array())
    assert np.array_equal(back.labels["split"], made.labels["split"]) and back.labels["class"][0] == "noise"
    assert_heard_where_labelled(bltools.augment(back, snr=30))


def test_a_folder_of_responses_and_one_of_moving_sources():
    rirs = bltools.rir(scene(FREE, SOLID, OFF_AXIS | {"count": 2}), records=2)
    assert_heard_where_labelled(bltools.import_(bltools.export(rirs, "rirs"), kind="rirs"))
    turning = bltools.mix(
        bltools.rir(scene(FREE, SOLID | {"turn": 8}, OFF_AXIS, motion={"duration": 1}), records=1), signals="noise"
    )
    assert_heard_where_labelled(bltools.import_(bltools.export(turning, "moving"), duration=0.25), 116)


def test_acoular_time_data_and_geometry():
    with h5py.File("take.h5", "w") as file:
        file.create_dataset("time_data", data=plane_wave(MICS, 117, 25, rate=51200).T).attrs["sample_freq"] = 51200.0
    rows = "".join(f'  <pos Name="Point {k}" x="\t{x}" y="{y} " z="{z}"/>\n' for k, (x, y, z) in enumerate(MICS))
    Path("mics.xml").write_text(f'<?xml version="1.0" encoding="utf-8"?>\n<MicArray name="a">\n{rows}</MicArray>')
    found = estimates(bltools.baseline("take.h5", array="mics.xml", window="all"))
    assert (found["azimuth"].item(), found["elevation"].item()) == pytest.approx((117, 25), abs=1)
    bltools.export(clips(FREE, SOLID, records=1), "out", format="acoular")
    assert bltools.array("out/mics.xml")["mics"] == MICS.tolist()


def test_an_odas_configuration_with_its_channel_map():
    mics = ", ".join(f"{{ mu = ({x:+}, {y:+}, {z:+}); }}" for x, y, z in MICS)
    text = f"# mine\nraw: {{ nChannels = 5; }}\nmapping: {{ map: (5, 2, 1, 3); }}\ngeneral: {{ mics = ({mics}); }}"
    Path("a.cfg").write_text(text)
    audio = np.zeros((5, 8000))
    audio[[4, 1, 0, 2]] = plane_wave(MICS, 117, 25)
    found = estimates(bltools.baseline(audio, rate=16000, array="a.cfg", window="all"))
    assert (found["azimuth"].item(), found["elevation"].item()) == pytest.approx((117, 25), abs=1)
    for name, content, message in [
        ("b.cfg", text.replace("(5,", "(0,"), "counted from 1"),
        ("c.cfg", "a = (", "not a valid"),
        ("d.xml", "<a/>", "no pos"),
    ]:
        Path(name).write_text(content)
        with pytest.raises(InputError, match=message):
            bltools.array(name)


@pytest.mark.parametrize("room", [ROOM, FREE])
def test_sofa_is_valid_and_comes_back(room):
    made = bltools.rir(scene(room, SOLID | {"heading": 50, "pitch": 10, "roll": -20}, OFF_AXIS), records=3, seed=1)
    file = sofar.read_sofa(bltools.export(made, "a.sofa"))  # which verifies it
    assert file.GLOBAL_SOFAConventions == "SingleRoomSRIR"
    assert file.SourcePosition == pytest.approx(made.labels["source_position"][:, 0])
    back = bltools.import_("a.sofa")
    assert np.array_equal(back.array(), made.array()) and [path.name for path in Path().iterdir()] == ["a.sofa"]
    assert_heard_where_labelled(back)


def test_sofa_with_spherical_positions_a_turned_listener_and_delays():
    file, toward = sofar.Sofa("GeneralFIR"), vector(117, 25)
    file.Data_IR, file.Data_SamplingRate = np.eye(1, 64, 20)[None].repeat(4, axis=1), 16000
    file.Data_Delay = (10 - MICS @ toward / 343 * 16000)[None]
    file.ReceiverPosition = np.stack(
        [np.degrees(np.arctan2(MICS[:, 1], MICS[:, 0])), np.sign(MICS[:, 2]) * 35.26439, [0.04 * 3**0.5] * 4], axis=1
    )
    file.ReceiverPosition_Type, file.ReceiverPosition_Units = "spherical", "degree, degree, metre"
    file.ListenerView, file.ListenerView_Type, file.ListenerView_Units = [[0, 1, 0]], "cartesian", "metre"
    file.SourcePosition = [[207, 25, 2]]
    sofar.write_sofa("a.sofa", file)
    assert_heard_where_labelled(bltools.import_("a.sofa"))


def test_locata_with_a_turned_array_and_a_talker_who_starts_late():
    folder, turn, centre = (
        Path("dev/task1/recording1/robot"),
        np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]),
        np.array([1, 2, 1.5]),
    )
    write_audio(folder / "audio_array_robot.wav", plane_wave(MICS, 117, 25, seconds=1.5, rate=48000), 48000)

    def table(name, place, **more):
        columns = {"year": 2017, "month": 1, "day": 25, "hour": 13, "minute": [59, 59], "second": [50, 52]}
        columns |= dict(zip("xyz", place, strict=True)) | more
        cells = np.stack(np.broadcast_arrays(*columns.values()), axis=1)
        np.savetxt(folder / name, cells, delimiter="\t", header="\t".join(columns), comments="")

    shape = {
        f"mic{k + 1}_{axis}": (centre + turn @ mic)[i] for k, mic in enumerate(MICS) for i, axis in enumerate("xyz")
    }
    table(
        "position_array_robot.txt",
        centre,
        **{f"rotation_{i + 1}{j + 1}": turn[i, j] for i, j in np.ndindex(3, 3)},
        **shape,
    )
    table("position_source_talker1.txt", centre + turn @ (2 * vector(117, 25)))
    (folder / "VAD_robot_talker1.txt").write_text("VAD\n" + "0\n" * 24000 + "1\n" * 48000)
    made = bltools.import_("dev", rate=16000)
    assert made.bulk.shape == (2, 4, 16000) and made.labels["turns"].ravel().tolist() == [0.5, 1, 0, 0.5]
    assert_heard_where_labelled(made)

    bltools.export(made, "out", format="locata")
    theirs = np.genfromtxt("out/task1/recording1/array/position_source_talker1.txt", names=True)
    assert np.degrees([theirs["azimuth"][0], theirs["elevation"][0]]) == pytest.approx([27, 65])
    assert_heard_where_labelled(bltools.import_("out"))


def test_dcase_metadata_both_ways():
    audio = np.hstack([plane_wave(MICS, 243, 25), np.zeros((4, 8000)), plane_wave(MICS, 40, -10)])
    write_audio("mic_dev/train/fold1.wav", audio)
    Path("metadata/train").mkdir(parents=True)
    lines = [f"{frame},3,1,-117,25,150" for frame in range(5)] + [f"{frame},7,2,40,-10,200" for frame in range(10, 15)]
    Path("metadata/train/fold1.csv").write_text("\n".join(lines))
    made = bltools.import_("mic_dev", format="dcase", truth="metadata", array=MICS, duration=0.5)
    assert made.labels["count"].tolist() == [1, 0, 1] and made.labels["distance"][0, 0] == pytest.approx(1.5)
    assert_heard_where_labelled(made, 243)

    whole = bltools.import_("mic_dev", format="dcase", truth="metadata", array=MICS, duration=1.5)
    bltools.export(whole, "again", format="dcase")
    assert [line.split(",")[:2] + line.split(",")[3:] for line in Path("again/000000.csv").read_text().split()] == [
        line.split(",")[:2] + line.split(",")[3:5] for line in lines
    ]
    Path("gap.csv").write_text("0,3,1,,25,60\n")
    with pytest.raises(InputError, match="line 1"):
        bltools.import_("mic_dev", format="dcase", truth="gap.csv", array=MICS)
    bltools.export(bltools.baseline("mic_dev", array=MICS, window=0.5), "found", format="dcase")
    found = np.loadtxt("found/fold1.csv", delimiter=",")
    assert found[:, [0, 3, 4]] == pytest.approx(np.loadtxt(lines, delimiter=",")[:, [0, 3, 4]], abs=1)


@pytest.mark.parametrize("arch", ["beamlearning", "phase-cnn", "steered"])
def test_onnx_equals_torch(arch, stored):
    made = clips(ROOM, LINE if arch == "phase-cnn" else DISC, {"azimuth": {"values": [117, 40, 250]}}, records=10)
    if arch == "steered":
        model, samples, how = "builtin", 4000, {"array": made.header.mics}
    elif arch == "phase-cnn":
        model, samples, how = bltools.train(made, arch=arch, steps=3, seed=1), 256, {}
    else:
        model, samples, how = stored / "model.h5", 384, {}
    path = bltools.export(model, "a.onnx", **how)
    session = onnxruntime.InferenceSession(path)
    assert b"site-packages" not in path.read_bytes()
    for audio in [*made.array()[:3, :, :samples], np.zeros((len(made.header.mics), samples), "f4")]:
        ours = estimates(bltools.infer(audio, rate=16000, model=model, window="all", min_confidence=0, **how))
        for theirs, (name, value) in zip(session.run(None, {"audio": audio}), ours.items(), strict=True):
            if audio.any() or name != "confidence":
                assert theirs == pytest.approx(value[0], abs=0.002 if name == "confidence" else 0.05, nan_ok=True)


def test_what_cannot_be_exported_is_refused(stored, monkeypatch):
    for source, output, options, message in [
        (stored / "clips.h5", "a.sofa", {}, "holds clips, which sofa cannot"),
        (stored / "clips.h5", "a.wav", {}, "or a new folder"),
        (stored / "clips.h5", stored, {}, "not an empty folder"),
        ("builtin", "a.onnx", {}, "--array"),
    ]:
        with pytest.raises(InputError, match=message):
            bltools.export(source, output, **options)
    monkeypatch.setitem(sys.modules, "sofar", None)
    with pytest.raises(InputError, match=r"bltools\[sofa\]"):
        bltools.export(stored / "rirs.h5", "a.sofa")
    assert not list(Path().iterdir())


def test_text_in_labels_stays_text_in_the_truth_table():
    bltools.export(bltools.from_arrays(np.ones((1, 4, 9)), MICS, 16000, azimuth=[5], room=["=1+1"]), "out")
    assert next(csv.DictReader(Path("out/truth.csv").read_text().splitlines()))["room"] == "'=1+1"


def test_real_sample_files(outside_data):
    folder = outside_data / "formats"
    for name, preset in {
        "odas-respeaker_usb_4_mic_array.cfg": "respeaker-usb",
        "odas-matrix_creator.cfg": "matrix-creator",
        "odas-minidsp.cfg": "uma8",
        "acoular-minidsp_uma-16.xml": "uma16",
    }.items():
        facts = bltools.array(folder / name)
        assert (
            facts["mics"] == pytest.approx(PRESETS[preset].mics, abs=1e-3)
            and facts["channels"] == bltools.array(preset)["channels"]
        )
    assert [len(bltools.array(folder / f"acoular-{name}.xml")["mics"]) for name in ("array_64", "gfai_ring32")] == [
        64,
        32,
    ]
    head = bltools.select(bltools.import_(folder / "mit_kemar_normal_pinna.sofa"), where=["elevation=0", "azimuth=30"])
    assert apart(estimates(bltools.baseline(bltools.mix(head, signals="noise"), method="gcc-phat"))["azimuth"], 30) < 6
    rirs = bltools.rir(scene(FREE, LINE), records=1)
    for path in (path for path in folder.iterdir() if path.suffix not in (".md", ".xml", ".cfg", ".sofa")):
        if path.suffix == ".m4a":
            with pytest.raises(InputError, match="convert it to WAV"):
                bltools.mix(rirs, signals=path)
        elif soundfile.info(path).frames > 100:
            assert bltools.mix(rirs, signals=path).array().std() > 1e-5, path


def test_a_model_knows_its_records_after_they_have_been_wav_files(stored):
    folder = bltools.export(bltools.select(stored / "clips.h5", records=(0, 20)), "wav")
    again = bltools.import_(folder, duration=0.064)
    assert bltools.score(bltools.infer(again, model=stored / "model.h5"))[0]["n"] == 2
