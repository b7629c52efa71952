"""Real pipelines in a shell: files, streams, terminals and faults."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import BL, refusal, same_data, shell

import bltools

pytestmark = pytest.mark.usefixtures("copies")


def test_the_bytes_in_a_pipe_are_the_file():
    result = shell(
        "bl rir room.yaml --seed 1 | tee r.h5 | gzip -1 | gunzip | bl mix --signals noise --samples 1024 --seed 1"
        " | tee c.h5 | bl augment --snr inf,10 | bl baseline --method music | tee p.h5"
        " | bl score --by snr --format json"
    )
    assert result.stderr == ""
    assert [(row["method"], row["snr"], row["n"]) for row in json.loads(result.stdout)] == [
        ("music", 10, 200),
        ("music", "inf", 200),
    ]
    assert same_data("r.h5", "rirs.h5") and same_data("c.h5", "clips.h5")
    with h5py.File("r.h5") as r, h5py.File("c.h5") as c, h5py.File("p.h5") as p:
        assert (r["rir"].shape, c["audio"].shape, p["estimates/azimuth"].shape) == (
            (200, 1, 7, 3200),
            (200, 7, 1024),
            (400, 1),
        )
        assert [f.attrs["kind"] for f in (r, c, p)] == ["rirs", "clips", "predictions"]
        assert set(r["labels"]) < set(c["labels"]) < set(p["labels"])
        assert [step["command"] for step in json.loads(p.attrs["history"])] == ["rir", "mix", "augment", "baseline"]


def test_a_model_through_pipes(forked):
    result = shell(
        "cat clips.h5 | bl train --steps 2 -o - | tee m.h5 | bl infer clips.h5 --model - | bl score --format csv",
        forked,
    )
    assert result.stdout.splitlines()[1].startswith("beamlearning,20,0,") and "left out 180 of 200" in result.stderr
    facts = json.loads(shell("bl info m.h5 --format json").stdout)
    assert (facts["kind"], facts["records"]) == ("model", 180) and 20_000 < facts["parameters"] < 40_000


def on_a_terminal(*words):
    leader, follower = pty.openpty()
    result = subprocess.run([*BL, *words], stdin=follower, stdout=follower, stderr=subprocess.PIPE, text=True)
    os.close(follower)
    os.close(leader)
    return result


def test_on_a_terminal_the_default_name_holds_the_newest_and_nothing_is_lost():
    for samples in ("100", "200"):
        assert "wrote data.h5" in on_a_terminal("mix", "rirs.h5", "--signals", "noise", "--samples", samples).stderr
    assert "now data.2.h5" in on_a_terminal("augment", "data.h5", "--snr", "0,5").stderr
    assert [bltools.load(f"data{n}.h5").bulk.shape[::2] for n in (".1", ".2", "")] == [
        (200, 100),
        (200, 200),
        (400, 200),
    ]
    assert "no input" in refusal(on_a_terminal("baseline"))


@pytest.mark.parametrize("storage", [{"compression": "gzip"}, {"dtype": "f8"}, {}])
def test_a_file_that_another_program_wrote(storage):
    with h5py.File("clips.h5") as ours, h5py.File("theirs.h5", "w") as theirs:
        theirs.create_dataset("audio", data=ours["audio"], **storage)
        theirs["mics"], theirs["labels/azimuth"] = ours["mics"][()], ours["labels/azimuth"][()]
        theirs["labels/split"] = ours["labels/split"].asstr()[()].tolist()
        theirs.attrs.update(kind="clips", sample_rate=16000.0, format_version=1, history="made by hand")
    assert np.array_equal(bltools.load("theirs.h5").array(), bltools.load("clips.h5").array())
    piped = json.loads(shell("cat theirs.h5 | bl baseline | bl score --by split --format json").stdout)
    assert [row["mean"] for row in piped] == [
        row["mean"] for row in bltools.score(bltools.baseline("clips.h5"), by="split")
    ]


def test_no_file_lock_is_needed():
    import fcntl

    with open("clips.h5") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert bltools.load("clips.h5").array().any()


def test_memory_does_not_grow_with_the_audio():
    def peak(records):
        line = f"bl rir room.yaml --records {records} | bl mix --signals noise --duration 2 | bl augment --snr 0"
        script = f"{line} > /dev/null".replace("bl ", f"{sys.executable} -m bltools ")
        process = subprocess.Popen(["bash", "-o", "pipefail", "-c", script])
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return usage.ru_maxrss

    assert peak(1500) < 1.25 * peak(150)


def test_only_the_networks_import_torch():
    script = """
import sys, bltools as b, bltools.cli.main
assert "numpy" not in sys.modules
clips = b.augment(b.mix(b.rir("room.yaml", records=2), signals="bsar"), snr=0)
found = b.cat(b.select(b.baseline(clips, window=0.25), share=1), b.baseline(clips))
b.score(b.track(found)), b.info("model.h5"), b.array("uma8"), b.import_(b.export(clips, "wav")).array()
b.plot("model.h5"), b.synth, b.train, b.infer
assert not {"torch", "distributed", "pyroomacoustics", "scipy.signal"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_stage_that_is_stopped_and_continued_loses_nothing(stored):
    command = [*BL, "select", stored / "rirs.h5"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONUNBUFFERED": "1"}) as process:
        start = process.stdout.read(500_000)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        process.send_signal(signal.SIGCONT)
        Path("copy.h5").write_bytes(start + process.stdout.read())
    assert np.array_equal(bltools.load("copy.h5").array(), bltools.load(stored / "rirs.h5").array())
