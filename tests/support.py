"""Scenes, signals and slow but obvious references that several test files use."""

import contextlib
import itertools
import shlex
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import soundfile

import bltools

ROOT = Path(__file__).parents[1]
BL = [sys.executable, "-m", "bltools"]

ROOM = {"size": [6, 5, 3], "rt60": 0.2}
FREE = {"rt60": 0}
DISC = {"circle": {"count": 6, "radius": 0.04, "center": True}}
LINE = {"line": {"count": 4, "spacing": 0.05}}
SOLID = {"mics": [[0.04, 0.04, 0.04], [0.04, -0.04, -0.04], [-0.04, 0.04, -0.04], [-0.04, -0.04, 0.04]]}
ONE_MIC = {"mics": [[0, 0, 0]]}


def scene(room, array, sources=None, **rest):
    return {"room": room, "array": array, "sources": sources, **rest}


def shell(line, bl=BL, **options):
    """Run a pipeline as a script would, with `bl` standing for this installation."""
    script = f'set -o pipefail; bl() {{ {shlex.join(bl)} "$@"; }}; export -f bl; {line}'
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=400, **options)


def start(bl, line, **options):
    return subprocess.Popen([*bl, *shlex.split(line)], stderr=subprocess.PIPE, text=True, **options)


def wait_for(condition, process=None):
    """The condition's first true value."""
    for _ in range(100_000):
        if value := condition():
            return value
        assert process is None or process.poll() is None, process.stderr.read()
        time.sleep(0.002)
    raise TimeoutError


def written(name):
    """The bytes so far in the unfinished files of this output."""
    with contextlib.suppress(FileNotFoundError):
        return sum(path.stat().st_size for path in Path().glob(f".{name}.*.partial"))
    return 0


def same_data(first, second):
    with h5py.File(first) as a, h5py.File(second) as b:
        names = []
        a.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)
        return len(names) > 3 and all(a[name][()].tobytes() == b[name][()].tobytes() for name in names)


def same_weights(first, second):
    a, b = map(bltools.load, (first, second))
    return a.weights.keys() == b.weights.keys() and all(np.array_equal(a.weights[k], b.weights[k]) for k in a.weights)


def refusal(result):
    """The message of a command that failed as it should: briefly, and with no traceback."""
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    assert len(result.stderr.splitlines()) <= 2
    return result.stderr


def vector(azimuth, elevation=0):
    az, el = np.radians([azimuth, elevation])
    return np.array([np.cos(az) * np.cos(el), np.sin(az) * np.cos(el), np.sin(el)])


def plane_wave(mics, azimuth, elevation=0, seconds=0.5, rate=16000, seed=0, band=(100, 7500), noise=0.01):
    """Noise from one direction, made without the simulator."""
    generator = np.random.default_rng(seed)
    samples = round(seconds * rate)
    hertz = np.fft.rfftfreq(samples, 1 / rate)
    spectrum = np.fft.rfft(generator.standard_normal(samples)) * (hertz >= band[0]) * (hertz <= band[1])
    early = np.asarray(mics) @ vector(azimuth, elevation) / 343
    audio = np.fft.irfft(spectrum * np.exp(2j * np.pi * np.outer(early, hertz)), samples)
    return (0.1 * (audio + noise * generator.standard_normal(audio.shape))).astype(np.float32)


def estimates(predictions):
    return predictions.rows().estimates


def apart(a, b):
    return np.abs((np.asarray(a) - b + 180) % 360 - 180)


def write_audio(path, audio, rate=16000, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.asarray(audio).T, rate, **options)
    return Path(path)


def hiss(seconds=1.0, seed=0, rate=16000):
    return 0.1 * np.random.default_rng(seed).standard_normal(round(seconds * rate))


def clips(room=ROOM, array=DISC, sources=None, records=10, seed=1, **mixing):
    responses = bltools.rir(scene(room, array, sources), records=records, seed=seed)
    return bltools.mix(responses, **{"signals": "noise", "duration": 0.25, "seed": seed} | mixing)


def image_spectrum(size, source, mic, reflection, seconds, hertz, speed=343.0, gain=lambda way, signs: 1.0):
    """The sum of gain · exp(-iωd/c) / 4πd over Allen and Berkley's images, in float64. `reflection` is (3, 2)."""
    size, source, mic, reflection = map(np.asarray, (size, source, mic, reflection))
    spans = [range(-n, n + 1) for n in (seconds * speed / (2 * size)).astype(int) + 1]
    cells, total = np.array(list(itertools.product(*spans))), 0
    for flips in map(np.array, itertools.product((0, 1), repeat=3)):
        paths = (1 - 2 * flips) * source + 2 * cells * size - mic
        distance = np.linalg.norm(paths, axis=1)
        walls = (reflection[:, 0] ** abs(cells - flips) * reflection[:, 1] ** abs(cells)).prod(axis=1)
        weights = walls * gain(paths / distance[:, None], 1 - 2 * flips) / (4 * np.pi * distance)
        arrive = distance < seconds * speed
        total = total + np.exp(-2j * np.pi * np.outer(hertz, distance[arrive]) / speed) @ weights[arrive]
    return total


def spectrum_at(response, hertz, rate):
    return np.exp(-2j * np.pi * np.outer(hertz, np.arange(len(response))) / rate) @ response


def error_db(actual, expected):
    return 10 * np.log10((abs(actual - expected) ** 2).sum() / (abs(expected) ** 2).sum() + 1e-30)
