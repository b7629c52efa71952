"""A Dask scheduler and workers, as real processes on loopback."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
from support import DISC, hiss, plane_wave, refusal, same_data, scene, shell, wait_for, write_audio

import bltools
from bltools import InputError, cluster
from bltools.geometry.presets import PRESETS

pytestmark = pytest.mark.usefixtures("copies")


@contextmanager
def dask(folder, *words):
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-m", "dask", *words, *local], cwd=folder, **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


def worker(folder, address):
    return dask(folder, "worker", address, "--no-nanny", "--nthreads", "1", "--local-directory", str(folder))


@contextmanager
def scheduler(folder):
    file = folder / "scheduler.json"
    with dask(folder, "scheduler", "--port", "0", "--scheduler-file", str(file)) as process:
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        yield process, json.loads(file.read_text())["address"]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """Its worker runs in another folder than the tests."""
    folder = tmp_path_factory.mktemp("cluster")
    with scheduler(folder) as (_, address), worker(folder, address):
        yield address


def test_a_pipeline_gives_the_same_files(forked, address):
    for speaker in range(4):
        write_audio(f"speech/{speaker}/a.wav", hiss(seed=speaker))
    rooms = {"size": {"min": [4, 4, 3], "max": [6, 6, 3]}, "rt60": 0.15}
    Path("rooms.yaml").write_text(json.dumps(scene(rooms, DISC, interferers={"count": 1}, records=150, seed=1)))
    line = (
        "bl rir rooms.yaml {0} | tee r{1}.h5 | bl mix --signals speech --duration 0.1 --per-rir 2 --seed 1 {0}"
        " | bl augment --snr 0:20 --noise speech --seed 1 {0} | tee c{1}.h5 | bl baseline --window 0.05 {0} -o p{1}.h5"
    )
    for words in (("", "local"), (f"--scheduler {address}", "far")):
        assert shell(line.format(*words), forked).stderr == ""
    assert all(same_data(f"{kind}local.h5", f"{kind}far.h5") for kind in "rcp")


@pytest.mark.parametrize("window", [0.25, "all"])
def test_recordings_get_the_same_estimates_and_warnings(address, caplog, window):
    audio = plane_wave(PRESETS["uma8"].mics, 70, seconds=7)
    audio[2] = 0
    options = {"array": "uma8", "window": window}
    far = bltools.infer(write_audio("take.wav", audio), scheduler=address, **options).rows()
    assert caplog.text.count("channel 2 is dead") == 1
    near = bltools.infer("take.wav", **options).rows()
    assert all(np.array_equal(far.estimates[name], near.estimates[name]) for name in near.estimates)


def test_an_error_on_a_worker_reads_as_it_does_here(forked, address):
    bltools.from_arrays(np.full((1, 2, 99), np.nan), np.eye(2, 3), 16000).save("nan.h5")
    message = refusal(shell(f"bl augment nan.h5 --snr 0 --scheduler {address} -o out.h5", forked))
    assert message == "bl augment: nan.h5: record 0 holds NaN or infinite samples\n" and not Path("out.h5").exists()


def test_work_in_flight_is_bounded_and_nothing_stays_behind(address):
    import distributed

    taken = []
    results = cluster.cluster_map(abs, (taken.append(k) or -k for k in range(10_000)), address)
    assert [next(results) for _ in range(10)] == list(range(10)) and len(taken) < 10 + 7 * cluster.GROUP
    results.close()
    with distributed.Client(address, set_as_default=False) as client:
        assert not [
            name
            for name in client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins))
            if name.startswith("bltools")
        ]


def test_workers_may_die_and_join_but_a_lost_scheduler_is_an_error(tmp_path, caplog):
    expected = bltools.rir("room.yaml", records=900, seed=1).array()
    with ExitStack() as stack:
        head, address = stack.enter_context(scheduler(tmp_path))
        first = stack.enter_context(worker(tmp_path, address))
        batches = bltools.rir("room.yaml", records=900, seed=1, scheduler=address).bulk.batches()
        made = [next(batches)]
        first.kill()
        stack.enter_context(worker(tmp_path, address))
        assert np.array_equal(np.concatenate([*made, *batches]), expected)
        with pytest.raises(InputError, match=f"scheduler at {address} stopped"):
            options = {"records": 9000, "scheduler": address, "report": lambda done, total: head.kill()}
            bltools.rir("room.yaml", output="out.h5", **options)
    assert not Path("out.h5").exists()


def test_an_address_where_nothing_listens(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Dask scheduler answers at"):
            bltools.rir("room.yaml", scheduler=f"127.0.0.1:{unused.getsockname()[1]}")
