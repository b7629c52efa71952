"""What the benchmarks share: timing whole processes, scenes, speech, and printing results."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import yaml

ROOT = Path(__file__).resolve().parents[2]
PAPER = ROOT / "examples/paper.yaml"
PAPER_SNRS = "-1,2,5,10,15,20"
PAPER_SETTINGS = {"band": (100, 4000), "nfft": 1024, "search": "horizon"}


def run(line):
    """Seconds for a shell pipeline, start-up included, and the peak megabytes of its largest process."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    # A fresh, small interpreter starts the line: a child's peak counts the memory of the process that forked it.
    measure = (
        "import resource, subprocess, sys, time; t = time.perf_counter();"
        "subprocess.run(['bash', '-o', 'pipefail', '-c', sys.argv[1]], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - t, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    result = subprocess.run([sys.executable, "-c", measure, line], env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return tuple(map(float, result.stdout.split()))


def seconds(work, repeats=1):
    """The median time of a call."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def drain(records):
    for _ in records.batches():
        pass


def scene_file(scene):
    Path("scene.yaml").write_text(yaml.safe_dump(scene))
    return "scene.yaml"


def made_speech(folder):
    """A corpus like a small LibriSpeech in size and format, for when no real one is given."""
    from bltools.signals.autoregressive import speech_like

    for speaker in range(140):
        (folder / str(speaker)).mkdir(parents=True)
        soundfile.write(folder / f"{speaker}/a.flac", 0.05 * speech_like(np.random.default_rng(speaker), 192000), 16000)
    return folder


def row(*cells):
    print(
        "| "
        + " | ".join(
            f"{c:,.{2 if abs(c) < 10 else 1 if abs(c) < 100 else 0}f}" if isinstance(c, float) else str(c)
            for c in cells
        )
        + " |",
        flush=True,
    )


def heading(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def main(sections, description, **folders):
    """Run the named sections, or all, in a temporary folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=", ".join(section.__name__ for section in sections))
    for name, text in folders.items():
        parser.add_argument(f"--{name}", type=lambda path: Path(path).resolve(), help=text)
    parser.add_argument("--only", nargs="*", help="the commands to time in a sweep; import needs export")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for section in sections:
            if section.__name__ in (options.sections or [section.__name__]):
                section(options)
