"""Scene files, geometry files, and where things are placed."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DISC, FREE, ONE_MIC, ROOM, ROOT, scene, vector

import bltools
from bltools import InputError
from bltools.acoustics.array_spec import load_array
from bltools.geometry.ambiguity import Ambiguity

RANDOM = scene(
    {"size": {"min": [4, 4, 2.5], "max": [8, 8, 4]}, "rt60": {"min": 0.15, "max": 0.3}},
    DISC | {"heading": {"min": 0, "max": 360}, "position_error": 0.001},
    simulation={"image_budget": 5000},
)


def labels(spec, records=100, **options):
    return bltools.rir(spec, records=records, **{"seed": 1} | options).labels


@pytest.mark.parametrize("path", sorted((ROOT / "examples").rglob("*.yaml")), ids=lambda path: path.name)
def test_the_examples_run(path):
    h = bltools.rir(path, records=2).array()
    assert np.isfinite(h).all() and h.any()


def test_splits_are_80_10_10():
    names, counts = np.unique(labels(scene(FREE, DISC), 1000)["split"], return_counts=True)
    assert dict(zip(names, counts, strict=True)) == {"train": 800, "validation": 100, "test": 100}


@given(st.integers(1, 5), st.integers(1, 3), st.integers(0, 2**63))
def test_a_record_depends_only_on_the_seed_and_its_id(shards, threads, seed):
    whole = bltools.rir(RANDOM, records=9, seed=seed, threads=1)
    parts = [bltools.rir(RANDOM, records=7, shard=(i + 1, shards), seed=seed, threads=threads) for i in range(shards)]
    assert np.array_equal(np.concatenate([part.array() for part in parts]), whole.array()[:7])
    for name, column in whole.labels.items():
        assert np.array_equal(np.concatenate([part.labels[name] for part in parts]), column[:7])


def test_without_a_seed_a_fresh_one_is_drawn_and_recorded():
    first, second = (bltools.rir(scene(FREE, DISC), records=5) for _ in range(2))
    assert not np.isin(first.labels["fingerprint"], second.labels["fingerprint"]).any()
    again = bltools.rir(scene(FREE, DISC), records=5, seed=first.header.history[0]["seed"])
    assert np.array_equal(again.array(), first.array())


def test_lists_of_values_give_all_their_combinations_in_turn():
    rooms = [{"size": [6, 6, 3], "rt60": {"values": [0.2, 0.3]}}, {"size": [5, 5, 3], "rt60": {"values": [0, 0.25]}}]
    sources = {"azimuth": {"values": [0, 30, 60]}, "distance": {"values": [1, 2]}}
    made = labels(scene(rooms, DISC | {"position": [2.5, 2.5, 1.5]}, sources), 24)
    seen = sorted(zip(made["rt60"], made["azimuth"][:, 0], made["distance"][:, 0], strict=True))
    assert seen == list(itertools.product([0, 0.2, 0.25, 0.3], [0, 30, 60], [1, 2]))


def test_directions_are_in_the_frame_of_a_turned_array():
    array = DISC | {"position": [3, 2, 1], "heading": 90}
    made = labels(scene(ROOM, array, {"position": [2, 2, 2]}), 1)
    assert (made["azimuth"][0, 0], made["elevation"][0, 0]) == pytest.approx((90, 45))
    made = labels(scene(ROOM, array | {"roll": 90}, {"azimuth": 90, "distance": 1}), 1)
    assert made["source_position"][0, 0] == pytest.approx([3, 2, 2])


def test_random_scenes_keep_their_margins():
    made = labels(RANDOM | {"array": RANDOM["array"] | {"margin": 0.8}, "sources": {"margin": 0.4}}, 300)
    size, array, source = made["room_size"], made["array_position"], made["source_position"][:, 0]
    assert len(np.unique(size[:, 0])) == 300 and np.ptp(made["heading"]) > 300
    assert np.minimum(array, size - array).min() >= 0.8
    assert np.minimum(source, size - source).min() >= 0.4


def test_a_range_that_leaves_the_room_is_drawn_again():
    made = labels(scene(ROOM, DISC | {"position": [1, 1, 1]}, {"distance": {"min": 0, "max": 9}}), 300)
    assert ((made["source_position"] > 0) & (made["source_position"] < [6, 5, 3])).all()


def test_drawn_sources_see_the_array_in_a_floor_plan():
    room = {"floor": [[0, 0], [6, 0], [6, 2], [2, 2], [2, 6], [0, 6]], "height": 3, "rt60": 0}
    x, y, _ = labels(scene(room, ONE_MIC | {"position": [5, 1, 1]}, {"position": "random"}), 300)["source_position"].T
    assert (y < 2 + (2 - x).clip(0) / 3 + 1e-9).all() and y.max() > 2


@pytest.mark.parametrize("shape", ["line", "ring", "flat", "solid"])
def test_drawn_arrays(shape):
    family = {"random": {"count": 5, "aperture": 0.2, "shapes": [shape]}}
    mics = bltools.rir(scene(FREE, family), records=1, seed=3).header.mics
    assert len(mics) == 5 and np.linalg.norm(mics[:, None] - mics, axis=2).max() == pytest.approx(0.2)
    assert (Ambiguity(mics).is_line, Ambiguity(mics).is_flat) == (shape == "line", shape in ("ring", "flat"))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            scene({"size": [4, 4, 3], "rt60": 0.3}, {"circle": {"count": 4, "radius": 0.05}, "position": [3.98, 2, 1]}),
            "microphone 0.*east wall at x = 4",
        ),
        (scene(ROOM, DISC | {"position": [2, 2, 1]}, {"position": [2.04, 2, 1]}), "source is within .* microphone 1"),
        (scene(ROOM, DISC, {"distance": {"min": 20, "max": 30}}), "600 draws"),
        (scene({"size": [6, 5, 3], "rt60": 300}, DISC), r"room\.rt60: 300 .*unit.*seconds"),
        (scene({"size": [6000, 5000, 3000], "rt60": 0.3}, DISC), r"room\.size.*unit.*millimetres"),
        (scene(ROOM, {"circle": {"count": 6, "radius": 40}}), "radius.*millimetres"),
        (scene(ROOM, {"mics": [[0, 0, 0], [40, 0, 0]]}), "millimetres"),
        (scene(ROOM, {"mics": [[0, 0, 0], [0.1, 0, 0], [0, 0, 0]]}), "rows 1 and 3"),
        (scene({"size": [6, 5, 3], "rt06": 0.3}, DISC), "did you mean 'rt60'"),
        (scene({"size": [6, 5, 3]}, DISC), "either rt60"),
        (scene({"size": [6, 5, 3], "rt60": [0.2, 0.5]}, DISC), "range or a list"),
        (scene({"size": [6, 5, 3], "rt60": "nan"}, DISC), "finite"),
        (scene({"size": [6, 5, 3], "absorption": 30}, DISC), "from 0 to 1"),
        (scene({"size": [6, 5, 3], "absorption": [0.1] * 6}, DISC), "7 or 8 octave bands"),
        (scene({"size": [6, 5, 3], "absorption": "brikwork"}, DISC), "did you mean 'brickwork'"),
        (scene({"size": [6, 5, 3], "absorption": 0}, DISC), "simulation.duration"),
        (scene({"floor": [[0, 0], [4, 4], [4, 0], [0, 3]], "height": 3, "rt60": 0.3}, DISC), "in order around"),
        (scene(ROOM, {"preset": "uma-8"}), "did you mean 'uma8'"),
        (scene(ROOM, DISC, simulation={"duration": 0.002}), "before the direct sound"),
        ({"room": ROOM}, "array is missing"),
        (scene(ROOM, DISC, records=10**9), "--shard"),
    ],
)
def test_a_bad_scene_is_refused_with_its_cause(spec, message):
    with pytest.raises(InputError, match=message):
        bltools.rir(spec)


CLEAN = "room: {size: [6, 5, 3], rt60: 0.2}\narray:\n  circle: {count: 4, radius: 0.04}\nsources: {azimuth: 45}\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("0.04", "4e-2").replace("45", "045"),
        CLEAN.replace("room", "Room").replace("rt60", "RT60") + "\n\nseed:\nsimulation:\n",
    ],
)
def test_a_scene_as_people_type_it(text):
    Path("clean.yaml").write_text(CLEAN)
    Path("typed.yaml").write_bytes(text.encode())
    assert np.array_equal(*(bltools.rir(name, records=2, seed=1).array() for name in ("clean.yaml", "typed.yaml")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "room: {rt60: 0}\n", "line 5: 'room' is there twice"),
        (CLEAN.replace("  circle", "\tcircle"), "line 3.*tabs"),
        (CLEAN.replace("[6, 5, 3]", "[6, 5, 3,5]"), r"expected \[x, y, z\]"),
        (
            "a: &a [1, 1, 1, 1]\n"
            + "".join(f"{b}: &{b} [{f'*{a}, ' * 9}]\n" for a, b in itertools.pairwise("abcdefghijk")),
            "aliases",
        ),
        ("", "room is missing"),
    ],
)
def test_bad_yaml(text, message):
    Path("scene.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        bltools.rir("scene.yaml")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "x,y,z\n0.04,0,0\n0,0.02,0\n-0.04,-0.02,0\n"),
        ("a.csv", "\ufeffMy array\r\n\r\nMic;Y;X\r\n1;0;0,04\r\n;;\r\n2;0,02;0\r\n3;-0,02;-0,04\r\n"),
        ("a.csv", "x (mm),y (mm),z (mm)\n40,0,0\n0,20,0\n-40,-20,0\n"),
        ("a.csv", 'x,y\n"0,04",0\n0,"0,02"\n"-0,04","-0,02"\n'),
        ("a.csv", 'x,y,note\n0.04,0,"by the\nsocket"\n0,0.02,\n-0.04,-0.02,\n'),
        ("a.txt", "# metres\n4e-2 0 0\n0 2e-2 0\n-4e-2 -2e-2 0\n"),
        ("a.yaml", "mics: [[1.04, 1, 1], [1, 1.02, 1], [0.96, 0.98, 1]]\n"),
    ],
)
def test_geometry_files_as_people_save_them(name, text):
    Path(name).write_bytes(text.encode())
    assert load_array(name).mics == pytest.approx(np.array([[0.04, 0, 0], [0, 0.02, 0], [-0.04, -0.02, 0]]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,z\n0,0,0\n0.1,0,0\n\n0.1,0,0\n", "rows 3 and 5"),
        ("x,y,z\n0,0,0\n0,1,0,0\n", "line 3: more values"),
        ("x,y,z\n0,0,0\n0.1,,0\n", "line 3: y is ''"),
        ("1,0,0,0\n2,0.1,0,0\n", "needs the header"),
        ("1,0,0\n2,0.1,0\n3,0,0.1\n", "x or just numbering"),
    ],
)
def test_bad_geometry_files(text, message):
    Path("a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_array("a.csv")


def test_a_geometry_file_is_found_beside_its_scene():
    Path("sub").mkdir()
    Path("sub/mics.csv").write_text("x,y\n0,0\n0.1,0\n")
    Path("sub/scene.yaml").write_text("room: {rt60: 0}\narray: {file: mics.csv}\n")
    assert bltools.rir("sub/scene.yaml").header.mics[:, 0].tolist() == [-0.05, 0.05]


def test_shapes_and_presets_start_and_turn_as_documented():
    disc = bltools.rir(scene(FREE, DISC), records=1).header.mics
    assert disc[:3] == pytest.approx(np.array([[0, 0, 0], 0.04 * vector(0), 0.04 * vector(60)]))
    assert load_array("uma8").mics[1:3] == pytest.approx(0.043 * np.array([vector(90), vector(30)]))
    assert load_array("ReSpeaker-USB").mics[:2] == pytest.approx(0.032 * np.array([vector(180), vector(270)]))
