"""Whatever goes wrong, earlier files stay whole, nothing partial looks complete, and the message names the cause."""

import errno
import fcntl
import random
import resource
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import BL, hiss, refusal, shell, start, wait_for, write_audio, written

import bltools
from bltools import InputError
from bltools.storage.output import Output

pytestmark = pytest.mark.usefixtures("copies")

READERS = {
    "mix {} --signals noise": "rirs.h5",
    "augment {} --snr 5": "clips.h5",
    "train {} --steps 1": "clips.h5",
    "infer {}": "clips.h5",
    "infer clips.h5 --model {}": "model.h5",
    "baseline {}": "clips.h5",
    "track {}": "preds.h5",
    "score {}": "preds.h5",
    "select {}": "clips.h5",
    "cat clips.h5 {}": "clips.h5",
    "info {}": "clips.h5",
    "plot {}": "clips.h5",
    "export {} -o folder": "clips.h5",
}
"""Each command that reads our files, and one that it takes."""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bl augment clips.h5 --snr 5 -o clips.h5", "is an input"),
        ("ln -s clips.h5 link.h5; bl baseline -o link.h5 < clips.h5", "is an input"),
        ("bl infer clips.h5 --model model.h5 -o model.h5", "is an input"),
        ("bl rir room.yaml -o room.yaml", "cannot write .yaml"),
        ("bl baseline rirs.h5", "holds rirs, but this needs clips, which bl mix makes"),
        ("bl score room.yaml", "not an HDF5 file"),
        ("bl mix nothing.h5 --signals noise", "nothing.h5: No such file"),
        ("bl mix rirs.h5", "--signals"),
        ("true | bl score", "empty"),
        ("bl rir room.yaml --shard 0/2", "--shard"),
        ("bl rir room.yaml --recods 2", "--records"),
        ("bl mix rirs.h5 --signals noise --duration 1000 --per-rir 1000 -o huge.h5", "GB free"),
        ("head -c 100000 clips.h5 > cut.h5; bl baseline cut.h5", "cut.h5 is cut short"),
    ],
)
def test_refusals_name_the_cause_and_change_nothing(stored, forked, line, message):
    assert message in refusal(shell(line, forked))
    assert all(path.read_bytes() == Path(path.name).read_bytes() for path in stored.iterdir())
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("kept", [50, 3000, -5_000_000, -1])
def test_a_stream_that_ends_early_fails_every_later_stage(forked, kept):
    Path("out.h5").write_text("the earlier result")
    result = shell(
        f"head -c {kept} rirs.h5 | bl mix --signals noise --samples 512 | tee part.h5 | bl augment --snr 5"
        ' | bl baseline -o out.h5; echo "${PIPESTATUS[@]}"',
        forked,
    )
    assert result.stdout.split()[1:] == ["1", "0", "1", "1"] and "Traceback" not in result.stderr
    assert Path("out.h5").read_text() == "the earlier result" and not list(Path().glob(".*"))
    with pytest.raises(OSError):
        h5py.File("part.h5")


def test_cut_predictions_and_models_fail_too(forked):
    bltools.baseline("clips.h5").save("p.h5")
    for line in ("head -c -1 p.h5 | bl score", "head -c -1 model.h5 | bl info", "head -c -1 clips.h5 | bl info"):
        assert "cut short" in refusal(shell(line, forked))


@pytest.mark.parametrize("line", READERS)
def test_cut_foreign_and_wrong_files(forked, line):
    bltools.baseline("clips.h5").save("preds.h5")
    right = Path(READERS[line]).read_bytes()
    Path("cut.h5").write_bytes(right[: len(right) // 2])
    Path("noise.h5").write_bytes(random.Random(0).randbytes(5000))
    with h5py.File("theirs.h5", "w") as file:
        file["x"] = np.arange(5)
    before, cases = set(Path().iterdir()), {"cut.h5": "cut short", "noise.h5": "not an HDF5", "theirs.h5": "another"}
    if line.split()[0] not in ("info", "plot", "export"):
        cases["rirs.h5" if READERS[line] == "model.h5" else "model.h5"] = "holds"
    for name, cause in cases.items():
        message = refusal(shell(f"bl {line.format(name)}", forked))
        assert name in message and cause in message
    assert set(Path().iterdir()) == before


def test_damage_in_the_metadata_is_an_error_or_harmless():
    bltools.select("clips.h5", records=(0, 2)).save("two.h5")
    whole, chance = Path("two.h5").read_bytes(), random.Random(0)
    heap, refused = whole.index(b"GCOL"), 0  # the HDF5 library loops for ever on zeros in this block
    for at in chance.sample([at for at in range(0, 16_000, 64) if not heap - 512 < at < heap + 4096], 60):
        Path("bad.h5").write_bytes(whole[:at] + bytes(512) + whole[at + 512 :])
        try:
            assert bltools.load("bad.h5").array().shape == (2, 7, 1024)
        except InputError as error:
            refused += "bad.h5" in str(error)
    assert refused > 30


@pytest.mark.parametrize(
    "line",
    [
        "rir room.yaml --records 1500",
        "mix rirs.h5 --signals noise --per-rir 2",
        "augment clips.h5 --snr 0,1,2,3,4,5,6,7,8,9",
        "baseline clips.h5 --window 0.016 --hop 0.004",
        "infer clips.h5 --model model.h5",
        "train clips.h5 --steps 4",
        "cat rirs.h5 rirs.h5 rirs.h5 rirs.h5",
        "select rirs.h5 --share 0.9",
        "track preds.h5",
    ],
)
def test_a_stage_killed_at_any_moment_leaves_the_old_file_or_the_new(forked, line):
    bltools.baseline("clips.h5", window=0.016).save("preds.h5")
    began = time.monotonic()
    assert start(forked, f"{line} -o whole.h5").communicate()[1].count("\n") <= 1
    seconds, chance = time.monotonic() - began, random.Random(line)
    for _ in range(3):
        Path("out.h5").write_text("the earlier result")
        with start(forked, f"{line} -o out.h5") as process:
            time.sleep(chance.uniform(0.1, 1) * seconds)
            process.kill()
            process.communicate()
        if Path("out.h5").read_bytes() != b"the earlier result":
            assert bltools.info("out.h5")["records"] == bltools.info("whole.h5")["records"]
    assert shell(f"bl {line} -o out.h5", forked).returncode == 0
    assert not list(Path().glob(".out.h5.*"))


def test_what_a_killed_stage_leaves_does_not_open(forked):
    with start(forked, "rir room.yaml --records 50000 -o out.h5") as process:
        wait_for(lambda: written("out.h5") > 2e7, process)
        process.kill()
        process.communicate()
    (left,) = Path().glob("*out.h5*")
    with pytest.raises(InputError, match="cut short"):
        bltools.load(left)


@pytest.mark.parametrize(
    "line", ["rir room.yaml", "augment clips.h5 --snr 0", "baseline clips.h5 --window 0.004 --format csv"]
)
def test_a_closed_pipe_ends_a_stage_silently(forked, line):
    result = shell(f"bl {line} | (head -c 100 > /dev/null)" if "csv" not in line else f"bl {line} | true", forked)
    assert result.stderr == "" and result.returncode != 0


@pytest.mark.parametrize(
    "work",
    [
        lambda: bltools.rir("room.yaml", output="out.h5"),
        lambda: bltools.augment("clips.h5", snr=0).save("out.h5"),
        lambda: bltools.baseline("clips.h5").save("out.h5"),
        lambda: bltools.train("clips.h5", steps=1, output="out.h5"),
        lambda: bltools.export("clips.h5", "out"),
    ],
)
def test_a_disk_that_fills_up(work):
    Path("out.h5").write_text("the earlier result")
    bltools.baseline(bltools.mix(bltools.rir("room.yaml", records=1), signals="noise")).rows()  # numba writes too
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, before[1]))
    try:
        with pytest.raises(InputError, match=r"cannot write out.*free space"):
            work()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert [path.name for path in Path().glob("out*")] == ["out.h5"]
    assert Path("out.h5").read_text() == "the earlier result"


def test_a_full_disk_behind_standard_output(forked):
    for line in ("select clips.h5", "baseline clips.h5 --format csv", "info clips.h5"):
        assert "No space left" in refusal(shell(f"bl {line} > /dev/full", BL if "info" in line else forked))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_in_audio_names_the_record(value):
    with h5py.File("clips.h5", "r+") as clips, h5py.File("rirs.h5", "r+") as rirs:
        clips["audio"][7], rirs["rir"][7, 0, 3, 100] = value, value
    few = bltools.select("clips.h5", records=(0, 10))
    for work in (
        lambda: bltools.mix("rirs.h5", signals="noise", per_rir=2).array(),
        lambda: bltools.augment("clips.h5", snr=[0, 5]).array(),
        lambda: bltools.baseline("clips.h5").rows(),
        lambda: bltools.infer(few).rows(),
        lambda: bltools.train(few, steps=5, seed=1, workers=1),
    ):
        with pytest.raises(InputError, match=r"\.h5: record 7 holds NaN"):
            work()
    write_audio("take.wav", np.where(np.arange(16000) == 9000, value, [hiss(), hiss(seed=1)]), subtype="FLOAT")
    for window in (0.25, "all"):
        with pytest.raises(InputError, match=r"take\.wav holds NaN"):
            bltools.baseline("take.wav", array=np.eye(2, 3) / 10, window=window).rows()


def test_a_newer_format_is_named():
    with h5py.File("clips.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match="upgrade"):
        bltools.load("clips.h5")


DIVERGING = """
import torch

class Net(torch.nn.Linear):
    frame = 64

    def __init__(self, mics, outputs):
        super().__init__(mics, outputs)
        self.calls = 0

    def forward(self, frames):
        self.calls += self.training
        if self.calls == {}:
            self.weight.register_hook(lambda gradient: gradient * torch.inf)
        return super().forward(frames[..., 0])
"""


@pytest.mark.parametrize(("step", "what"), [(20, "loss became nan at step 21"), (30, "validation loss became nan")])
def test_a_diverging_loss_keeps_the_best_weights_and_the_earlier_model(stored, step, what):
    Path("wild.py").write_text(DIVERGING.format(step))
    with pytest.raises(InputError, match=f"diverged: the {what}"):
        bltools.train("clips.h5", arch="wild.py:Net", steps=30, output="model.h5")
    assert Path("model.h5").read_bytes() == (stored / "model.h5").read_bytes()
    (checkpoint,) = Path().glob("model.checkpoint-*")
    assert all(np.isfinite(weights).all() for weights in bltools.load(checkpoint).weights.values())


def test_two_writers_of_one_path_both_keep_their_result(forked):
    with start(forked, "select - -o out.h5", stdin=subprocess.PIPE) as slow:
        data = Path("clips.h5").read_bytes()
        slow.stdin.buffer.write(data[:4_000_000])
        slow.stdin.flush()
        wait_for(lambda: written("out.h5"), slow)
        assert shell("bl select rirs.h5 --records 0:3 -o out.h5", forked).stderr == ""
        slow.stdin.buffer.write(data[4_000_000:])
        message = slow.communicate()[1]
    assert slow.returncode == 0 and "another command wrote out.h5" in message and "now" in message
    assert np.array_equal(bltools.load("out.h5").array(), bltools.load("clips.h5").array())
    assert len(bltools.load("out.1.h5")) == 3


def test_writing_needs_no_locks(monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with Output(Path("out.h5")).open() as slow:
        slow.write(b"slow")
        slow.flush()
        bltools.load("model.h5").save("out.h5")
    assert Path("out.h5").read_bytes() == b"slow" and bltools.info("out.1.h5")["kind"] == "model"
