"""Joining and cutting files, arrays in memory, Datasets, the user's own modules, and reports."""

import html
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import DISC, FREE, LINE, ROOM, SOLID, clips, plane_wave, scene, shell

import bltools
from bltools import InputError


def assert_same(first, second):
    np.testing.assert_equal(first.labels, second.labels)
    assert np.array_equal(first.array(), second.array()) and first.header.history == second.header.history


@given(st.integers(1, 5))
def test_shards_joined_are_the_single_run(count):
    def made(shard):
        rirs = bltools.rir(scene(ROOM, LINE, {"count": {"min": 1, "max": 2}}), records=7, shard=shard, seed=3)
        return bltools.augment(bltools.mix(rirs, signals="bsar", samples=400, per_rir=2, seed=4), snr="0:9", seed=5)

    shards = [made((index + 1, count)) for index in range(count)]
    assert_same(bltools.cat(*shards), made((1, 1)))
    unseeded = [bltools.baseline(bltools.augment(shard, gain_error=1)) for shard in shards * 2]
    assert len(bltools.score(*unseeded)) == 2
    assert bltools.score(*map(bltools.baseline, shards)) == bltools.score(bltools.baseline(made((1, 1))))


def test_unlike_files_join_with_new_ids_and_filled_labels():
    first, second = clips(records=2), bltools.augment(clips(sources={"count": 2}, records=3), snr=5)
    whole = bltools.cat(first, second)
    assert whole.labels["id"].tolist() == [0, 1, 2, 3, 4] and whole.labels["noise"].tolist() == ["", "", *["white"] * 3]
    assert np.isnan(whole.labels["azimuth"][:, 1]).tolist() == [True, True, False, False, False]
    assert np.array_equal(whole.array()[2:], second.array())
    short, long = (bltools.rir(scene(ROOM | {"rt60": rt60}, DISC), records=1) for rt60 in (0.15, 0.2))
    assert np.array_equal(bltools.cat(short, long).array()[0], np.pad(short.array()[0], ((0, 0), (0, 0), (0, 800))))
    for other, message in [
        (clips(array=LINE), "different arrays"),
        (clips(duration=0.1), "lengths must agree"),
        (short, "holds rirs"),
    ]:
        with pytest.raises(InputError, match=message):
            bltools.cat(first, other)


def test_train_and_infer_take_many_files():
    for seed in (1, 2):
        clips(FREE, seed=seed).save(f"{seed}.h5")
    model = bltools.train("1.h5", "2.h5", steps=1)
    assert len(model.seen) == 18 and bltools.score(bltools.infer(["1.h5", "2.h5"], model=model))[0]["n"] == 2


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"where": "snr>=10"}, [1, 2, 3]),
        ({"where": ["snr = inf"]}, [3]),
        ({"where": "azimuth=330:30"}, [0, 3]),
        ({"where": "azimuth=-15:0"}, [3]),
        ({"where": ["room!=hall, lab", "snr<99"]}, [2]),
        ({"records": (1, -1)}, [1, 2]),
    ],
)
def test_select(options, kept):
    audio = np.random.default_rng(0).standard_normal((4, 4, 50), np.float32)
    labels = {"azimuth": [10, 90, 200, 350], "snr": [0, 10, 20, np.inf], "room": ["hall", "lab", "yard", "yard"]}
    made = bltools.from_arrays(audio, SOLID["mics"], 16000, **labels)
    made.save("a.h5")
    for source in (made, "a.h5"):
        assert np.array_equal(bltools.select(source, **options).array(), audio[kept])


def test_a_share_keeps_records_whole_and_bad_conditions_are_named():
    found = bltools.baseline(clips(records=20), window=0.1)
    ids = bltools.select(found, share=0.25, seed=1).rows().labels["id"]
    assert len(ids) == 10 and len(set(ids)) == 5
    for where, message in [
        ("snt=3", "did you mean 'snr'"),
        ("snr", "write it as"),
        ("split>3", "holds text"),
        ("snr=3", "none of the 20"),
    ]:
        with pytest.raises(InputError, match=message):
            bltools.select(found, where=where)


def test_arrays_in_memory_go_through_the_stages():
    audio = [plane_wave(SOLID["mics"], azimuth) for azimuth in (117, 300)]
    made = bltools.from_arrays(audio, SOLID["mics"], 16000, azimuth=[117, 300])
    assert bltools.score(bltools.baseline(bltools.augment(made, snr=20)))[0]["mean"] < 1
    with pytest.raises(InputError, match="4 mics"):
        bltools.from_arrays(np.ones((2, 3, 9)), SOLID["mics"], 16000)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_datasets_give_the_pipelines_records_with_any_workers(context):
    spec = scene(ROOM, DISC, records=10)
    clean = bltools.mix(bltools.rir(spec, seed=1), signals="bsar", duration=0.1, seed=1)
    clean.save("clean.h5")
    noisy = bltools.augment(clean, snr="0:20", seed=1)
    both = bltools.Dataset(spec, signals="bsar", duration=0.1, snr="0:20", seed=1) + bltools.Dataset(
        "clean.h5", snr="0:20", seed=1
    )
    batches = list(torch.utils.data.DataLoader(both, 5, num_workers=2, multiprocessing_context=context))
    assert np.array_equal(torch.cat([batch["audio"] for batch in batches]), np.tile(noisy.array(), (2, 1, 1)))
    assert batches[3]["azimuth"].numpy() == pytest.approx(noisy.labels["azimuth"][5:])
    assert len(bltools.Dataset("clean.h5", split="train")) == 8


MODULE = """
import pathlib
import torch

pathlib.Path("ran").touch()


class Net(torch.nn.Module):
    frame = 128

    def __init__(self, mics, outputs):
        super().__init__()
        self.filters, self.norm = torch.nn.Conv1d(mics, 32, 5), torch.nn.BatchNorm1d(32)
        self.last = torch.nn.Linear(32, outputs)

    def forward(self, frames):
        return self.last(self.norm(self.filters(frames).square().mean(dim=2)))
"""


def test_a_module_of_ones_own_trains_and_runs_only_when_named():
    Path("mine.py").write_text(MODULE)
    made = clips(FREE, records=300, duration=0.02)
    bltools.train(made, arch="mine:Net", steps=400, seed=1, output="model.h5")
    Path("ran").unlink()
    for attempt in (
        lambda: bltools.infer(made, model="model.h5"),
        lambda: bltools.train(made, init="model.h5"),
        lambda: bltools.export("model.h5", "a.onnx"),
    ):
        with pytest.raises(InputError, match="give --arch mine:Net"):
            attempt()
    assert bltools.score(bltools.infer(made, model="model.h5", arch="mine.py:Net"))[0]["mean"] < 15
    Path("ran").unlink()
    model = bltools.load("model.h5")
    with pytest.raises(InputError, match="needs code of its own"):
        bltools.infer(made, model=replace(model, config=model.config | {"arch": "mine.py:Net"}), arch="steered")
    assert not Path("ran").exists()
    with pytest.raises(InputError, match="cannot be imported"):
        bltools.train(made, arch="mine:Missing")


def test_a_report_is_one_page_whose_commands_make_its_data_again():
    Path("<b>.yaml").write_text("room: {size: [6, 5, 3], rt60: 2e-1}\narray: {preset: uma8, heading: 045}\n")
    made = bltools.augment(bltools.mix(bltools.rir("<b>.yaml", records=9), signals="bsar", samples=999), snr=[-5, 5])
    found = replace(bltools.baseline(bltools.select(made, records=(2, None)), band=(200, 3000)), method="<script>")
    rows = bltools.score(found, by="snr", report="a.html")
    page = Path("a.html").read_text()
    assert "<script" not in page and not re.search(r'(src|href)="(?!data:)', page) and page.count("<img") == 2
    assert f"<td>{rows[1]['mean']:.2f}</td>" in page
    again = shell(
        html.unescape(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1]) + " | bl score --by snr --format json"
    )
    assert [row["mean"] for row in json.loads(again.stdout)] == [row["mean"] for row in rows]
