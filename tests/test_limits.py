"""Input past a stated limit is refused before anything large is allocated or loaded. The benchmarks time it."""

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np

SCENE = "room: {size: [6, 5, 3], rt60: 0.3}\narray: {preset: uma8}\n"
BOMB = "a0: &a0 [1, 1, 1]\n" + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * 9}]\n" for k in range(12))
SCENES = [
    (SCENE + "records: 10000001", "from 1 to 10,000,000"),
    ("room: {rt60: 0}\narray: {circle: {count: 257, radius: 1}}", "outside 1 to 256"),
    (f"room: {{rt60: 0}}\narray: {{mics: {[[k, 0, 0] for k in range(20_000)]}}}", "from 1 to 256"),
    (SCENE + "simulation: {duration: 31}", "to 30"),
    (SCENE.replace("rt60: 0.3", "absorption: 0.0001"), "over 30 s"),
    ("sample_rate: 384000\nroom: {size: [6, 5, 3], rt60: 19}\narray: {line: {count: 99, spacing: 0.01}}", "over 1 GB"),
    (SCENE + "simulation: {image_budget: 1e12}", "to 2,000,000,000"),
    (SCENE + "sources: {path: random}\nmotion: {duration: 3600, step: 0.01}", "20,000 steps"),
    (SCENE + "records: 5000000\nsources: {talk: 0.05, pause: 0, count: 8}", "limit of 16 GB"),
    (SCENE + "#" * 2**20, "over 1 MB"),
    (SCENE + f"sources: {{azimuth: {{values: [{'1,' * 400_000}]}}}}", "100,000 values"),
    ("room: " + "[" * 400_000 + "]" * 400_000, "20 levels"),
    ("".join(" " * k + "a:\n" for k in range(25)), "20 levels"),
    (BOMB + SCENE, "aliases"),
    ("room: &a [*a]", "aliases"),
]
FILES = [
    ((10**12, 4, 100), None, "from 1 to 10,000,000"),
    ((1, 100_000, 100), None, "from 1 to 256"),
    ((1, 4, 10**11), None, "limit of 1 GB"),
    ((10, 4, 1000), 10**11, "limit of 16 GB"),
    ((10, 4, 1000), 10**9, "damaged"),
]
RUN = """
import sys, bltools
for call in sys.argv[1:]:
    try:
        eval("bltools." + call)
    except bltools.InputError as error:
        print(error)
assert "torch" not in sys.modules
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def declare(path, shape, labels=None):
    """A tiny file that claims to be huge."""
    with h5py.File(path, "w") as file:
        file.attrs.update(kind="clips", sample_rate=16000)
        file.create_dataset("audio", shape, "f4", chunks=(1, 1, 16))
        file["mics"] = np.random.default_rng(0).random((shape[1], 3))
        if labels:
            file.create_dataset("labels/azimuth", (labels,), "f8", chunks=True)


def oversized():
    """Writes the inputs, and gives each call with a part of its refusal."""
    cases = {}
    for index, (text, message) in enumerate(SCENES):
        Path(f"{index}.yaml").write_text(text)
        stages = ["rir"] if "records" in text else ["rir", "train"]
        cases |= {f"{stage}('{index}.yaml')": message for stage in stages}
    for index, (shape, labels, message) in enumerate(FILES):
        declare(f"{index}.h5", shape, labels)
        cases |= {f"{stage}('{index}.h5')": message for stage in ("info", "baseline", "infer", "train")}
    return cases


def test_every_limit_is_refused_by_name_within_500_mb():
    declare("many.h5", (2_000_000, 2, 160_000))
    cases = oversized() | {
        "augment('many.h5', snr=range(6))": "from 1 to 10,000,000",
        "cat(*['many.h5'] * 6)": "from 1 to 10,000,000",
        "baseline('many.h5', window=0.004)": "limit of 16 GB",
    }
    result = subprocess.run([sys.executable, "-c", RUN, *cases], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    *messages, kilobytes = result.stdout.splitlines()
    assert [(call, got) for (call, part), got in zip(cases.items(), messages, strict=True) if part not in got] == []
    assert int(kilobytes) < 500_000
