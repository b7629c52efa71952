"""Runs that are stopped and go on."""

import multiprocessing
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import DISC, FREE, hiss, refusal, same_weights, scene, shell, start, wait_for, write_audio, written

import bltools
from bltools import InputError

pytestmark = pytest.mark.usefixtures("copies")

ROOMS = scene({"size": {"min": [4, 4, 3], "max": [6, 6, 3]}, "rt60": 0.15}, {"random": {}}, records=40)


def stop_at(step):
    def report(status, *note):
        if (status.step if not note else int(note[0].split()[1][:-1])) == step:
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    return report


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_simulation_goes_on_to_the_same_bytes(forked, number):
    line = "rir room.yaml --records 1500 -o out.h5"
    with start(forked, line) as process:
        wait_for(lambda: written("out.h5") > 1e7, process)
        process.send_signal(number)
        message = process.communicate()[1]
    assert process.returncode in (128 + number, -number) and not Path("out.h5").exists()
    assert number == signal.SIGKILL or "--resume" in message
    assert "its records was 1500" in refusal(shell(f"bl {line} --records 9 --resume", forked))
    assert "going on after" in shell(f"bl {line} --resume", forked).stderr and not written("out.h5")
    bltools.rir("room.yaml", records=1500, seed=bltools.load("out.h5").header.latest("seed")).save("whole.h5")
    assert Path("out.h5").read_bytes() == Path("whole.h5").read_bytes()
    assert "finished already" in shell(f"bl {line} --resume", forked).stderr


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(share=st.floats(0, 1) | st.floats(0, 0.03))
def test_a_simulation_goes_on_from_any_byte(share):
    Path("out.h5").unlink(missing_ok=True)
    if not Path("whole.h5").exists():
        bltools.rir(ROOMS, seed=5, output="whole.h5")
    whole = Path("whole.h5").read_bytes()
    Path(".out.h5.0123abcd.partial").write_bytes(whole[: round(share * len(whole))])
    bltools.rir(ROOMS, seed=5, output="out.h5", resume=True)
    assert Path("out.h5").read_bytes() == whole


def test_resuming_computes_only_what_is_missing_and_never_beside_a_live_run(forked):
    line = "rir room.yaml --records 1500 -o out.h5"
    with start(forked, line.replace("1500", "50000")) as process:
        wait_for(lambda: written("out.h5") > 2e7, process)
        with pytest.raises(InputError, match="still writing"):
            bltools.rir("room.yaml", records=50000, output="out.h5", resume=True)
        process.kill()
        process.communicate()
    whole, counts = Path("rirs.h5").read_bytes(), []
    Path(".r.h5.0123abcd.partial").write_bytes(whole[:-10])
    bltools.rir("room.yaml", output="r.h5", resume=True, report=lambda done, total: counts.append(done))
    assert counts == [200] and Path("r.h5").read_bytes() == whole


def test_with_nothing_to_resume_a_run_starts_and_keeps_another_runs_result():
    assert len(bltools.rir("room.yaml", records=3, output="rirs.h5", resume=True)) == 3
    assert len(bltools.load("rirs.1.h5")) == 200 and bltools.load("rirs.h5").header.latest("seed") != 1
    assert bltools.train("clips.h5", steps=1, output="model.h5", resume=True).curves["step"][-1] == 1
    assert bltools.load("model.1.h5").curves["step"][-1] == 120
    with pytest.raises(InputError, match="-o rirs"):
        bltools.rir("room.yaml", resume=True)


@pytest.mark.parametrize(
    ("data", "options", "stops"),
    [
        ("clips.h5", {"steps": 14}, [0, 4, 12]),
        (
            scene(FREE, {"line": {"count": 2, "spacing": 0.1}}),
            {"arch": "phase-cnn", "signals": "bsar", "steps": 3},
            [1],
        ),
        (scene(FREE, DISC), {"arch": "steered", "signals": "noise", "steps": 2, "workers": 1}, [1]),
    ],
)
def test_training_goes_on_to_the_same_weights(data, options, stops):
    for stop in stops:
        with pytest.raises(KeyboardInterrupt):
            bltools.train(data, output="out.h5", resume=stop != stops[0], report=stop_at(stop), **options)
    (checkpoint,) = Path().glob("out*")
    assert bltools.load(checkpoint).state["status"][0] == stops[-1]
    resumed = bltools.train(data, output="out.h5", resume=True, **options)
    whole = bltools.train(data, seed=resumed.header.latest("seed"), **options)
    assert same_weights("out.h5", whole) and not checkpoint.exists()
    assert all(np.array_equal(resumed.curves[name], whole.curves[name]) for name in ("step", "loss", "validation_loss"))


def test_a_wavegan_goes_on_to_the_same_weights():
    options = {"source": write_audio("a.wav", hiss(3)), "width": 1, "batch": 2, "steps": 3, "seed": 1}
    with pytest.raises(KeyboardInterrupt):
        bltools.synth(output="gan.h5", report=stop_at(2), **options)
    assert same_weights(bltools.synth(output="gan.h5", resume=True, **options), bltools.synth(**options))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_command_saves_as_it_goes_and_when_it_is_told_to_stop(forked, number):
    line = "train clips.h5 --steps 24 --seed 3 --threads 1 -o out.h5"
    with start(forked, line) as process:
        (checkpoint,) = wait_for(lambda: list(Path().glob("out.checkpoint*")), process)
        process.send_signal(number)
        message = process.communicate()[1]
    assert not Path("out.h5").exists() and bltools.infer("clips.h5", model=checkpoint).count == 200
    assert number == signal.SIGKILL or (process.returncode == 143 and checkpoint.name in message)
    assert "its snr was None" in refusal(shell(f"bl {line} --snr 0 --resume", forked))
    assert "going on from step" in shell(f"bl {line} --resume", forked).stderr
    assert same_weights("out.h5", bltools.train("clips.h5", steps=24, seed=3, threads=1))
    assert "finished already" in shell("bl train clips.h5 -o out.h5 --resume", forked).stderr


def test_a_loader_outlives_sigterm_and_its_death_loses_no_work():
    def kill(status):
        for child in multiprocessing.active_children() if status.step in (2, 14) else ():
            os.kill(child.pid, signal.SIGTERM if status.step == 2 else signal.SIGKILL)

    with pytest.raises(InputError, match="worker process ended"):
        bltools.train("clips.h5", steps=200, workers=1, output="out.h5", report=kill)
    assert bltools.load(next(Path().glob("out.checkpoint*"))).state["status"][0] >= 14


TEAM = """
import os, signal, numpy as np, bltools

rank = int(os.environ["RANK"])

def keep(name, model):
    model.save(f"{name}{rank}.h5")

def stop(status):
    if status.step == 5:
        signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    bltools.train("clips.h5", steps=8, output="out.h5", report=stop)
except KeyboardInterrupt:
    resumed = bltools.train("clips.h5", steps=8, output="out.h5", resume=True)
keep("resumed", resumed)
keep("whole", bltools.train("clips.h5", steps=8, seed=resumed.header.latest("seed")))

import sys
from bltools.cli.main import main
sys.argv[1:] = "train room.yaml --signals noise --max-time 0.5 -o timed.h5".split()
main()
"""


def test_processes_under_torchrun_share_their_gradients_stop_together_and_go_on():
    Path("team.py").write_text(TEAM)
    torchrun = f"{sys.executable} -m torch.distributed.run --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    result = shell(f"{torchrun} --local-addr 127.0.0.1 --nproc-per-node 2 team.py")
    assert result.returncode == 0, result.stderr
    assert all(same_weights("out.h5", f"{name}{rank}.h5") for name in ("resumed", "whole") for rank in range(2))
    alone = bltools.train("clips.h5", steps=8, seed=bltools.load("out.h5").header.latest("seed"))
    assert not same_weights("out.h5", alone) and bltools.load("timed.h5").header.latest("processes") == 2
    assert result.stderr.count("bl train: mean validation error") == 1 and not list(Path().glob("*checkpoint*"))
    assert "find_unused" not in result.stderr
