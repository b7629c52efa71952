"""Every command and its function at three sizes, with few and many microphones and at two rates."""

import itertools
import logging
import shutil
from pathlib import Path

import h5py
import numpy as np
import peers
import soundfile
import soxr
from harness import drain, heading, made_speech, main, row, run, scene_file, seconds
from scipy import signal

import bltools

SIZES = {2: (10, 1000, 10_000), 32: (10, 100, 1000)}
"""Records, by the number of microphones."""

PEER_RECORDS = 8


def fresh(folder):
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def some(name):
    return bltools.select(name, records=(0, PEER_RECORDS))


def simulate(rate):
    made = some("rirs.h5")
    return lambda: [peers.pyroom(*peers.layout(made, k), rate) for k in range(PEER_RECORDS)]


def convolve(rate):
    def work():
        with h5py.File("rirs.h5") as file:
            for k in range(PEER_RECORDS):
                response, (dry, own_rate) = (
                    file["rir"][k, 0],
                    soundfile.read(f"speech/{k}/a.flac", 16000, dtype="float32"),
                )
                dry = soxr.resample(dry, own_rate, rate)[None, : response.shape[1] + rate // 4]
                signal.fftconvolve(dry, response, "valid", axes=1)

    return work


def add_noise(rate):
    clips, generator = some("clips.h5").array(), np.random.default_rng(0)
    return lambda: [clip + generator.normal(0, clip.std() / 3, clip.shape) for clip in clips]


def finder(method):
    def prepare(rate):
        made = some("clips.h5")
        locate = peers.pyroom_doa(method, made.header.mics, rate, 256 if rate == 16000 else 1024, (300, 5000))
        return lambda clips=made.array(): list(map(locate, clips))  # noqa: B008

    return prepare


def write(rate):
    clips = some("clips.h5").array()
    return lambda: [soundfile.write(f"{k}.wav", clip.T, rate, "FLOAT") for k, clip in enumerate(clips)]


def jobs(count):
    """For each command: its line, its call, a peer for PEER_RECORDS records, and the records that it handles."""
    few, b = max(1, count // 10), bltools
    first = f"bl select clips.h5 --records 0:{few} -o few.h5"
    return {
        "rir": (f"bl rir scene.yaml --records {count}", lambda: drain(b.rir("scene.yaml", records=count)), simulate),
        "mix": (
            "bl mix rirs.h5 --signals speech --duration 0.25",
            lambda: drain(b.mix("rirs.h5", signals="speech", duration=0.25)),
            convolve,
        ),
        "augment": ("bl augment clips.h5 --snr 10", lambda: drain(b.augment("clips.h5", snr=10)), add_noise),
        "augment --noise diffuse": (
            "bl augment clips.h5 --snr 10 --noise diffuse",
            lambda: drain(b.augment("clips.h5", snr=10, noise="diffuse")),
            None,
        ),
        "baseline": ("bl baseline clips.h5", lambda: b.baseline("clips.h5").rows(), finder("srp-phat")),
        "baseline --method normmusic": (
            "bl baseline clips.h5 --method normmusic",
            lambda: b.baseline("clips.h5", method="normmusic").rows(),
            finder("normmusic"),
        ),
        "infer": ("bl infer few.h5", lambda: b.infer("few.h5").rows(), finder("normmusic"), few, first),
        "train": (f"bl train clips.h5 --steps {few} -o -", lambda: b.train("clips.h5", steps=few), None),
        "synth": (
            f"rm -rf made; bl synth bsar.h5 --count {few} -o made",
            lambda: b.synth("bsar.h5", count=few, output=fresh("made")),
            None,
        ),
        "array": ("bl array scene.yaml", lambda: b.array("scene.yaml"), None),
        "track": ("bl track preds.h5", lambda: b.track("preds.h5").rows(), None),
        "score": ("bl score preds.h5 --by distance", lambda: b.score("preds.h5", by="distance"), None),
        "plot": ("bl plot preds.h5 -o plot.png", lambda: b.plot("preds.h5", output="plot.png"), None),
        "info": ("bl info clips.h5", lambda: b.info("clips.h5"), None),
        "cat": ("bl cat clips.h5 clips.h5", lambda: drain(b.cat("clips.h5", "clips.h5")), None),
        "select": ("bl select clips.h5 --share 1", lambda: drain(b.select("clips.h5", share=1)), None),
        "export": ("rm -rf wav; bl export clips.h5 -o wav", lambda: b.export("clips.h5", fresh("wav")), write),
        "import": ("bl import wav --duration 0.25", lambda: drain(b.import_("wav", duration=0.25)), None),
    }


def measure(name, count, rate, with_peer):
    """Seconds in the shell, its peak megabytes, seconds in Python, and how many times as fast that is as the peer."""
    line, call, peer, *rest = jobs(count)[name]
    for preparation in rest[1:]:
        run(preparation)
    time, peak = run(line)
    called = seconds(call)
    theirs = peer and with_peer and seconds(peer(rate), 1 if name == "rir" else 3) / PEER_RECORDS * (rest or [count])[0]
    return time, peak, called, theirs / called if theirs else ""


def commands(options):
    bltools.synth(made_speech(Path("speech")), method="bsar", output="bsar.h5")
    logging.getLogger("bltools").setLevel(logging.ERROR)
    for (mics, counts), rate in itertools.product(SIZES.items(), (16000, 48000)):
        sizes = ", ".join(f"{count:,}" for count in counts)
        array = {"circle": {"count": mics, "radius": 0.1}}
        scene_file({"sample_rate": rate, "room": {"size": [6, 5, 3], "rt60": 0.4}, "array": array, "seed": 1})
        results = {name: [] for name in jobs(1) if name.split()[0] in (options.only or [name.split()[0]])}
        for count in (counts[0], *counts):  # the first round warms up
            bltools.rir("scene.yaml", records=count, output="rirs.h5")
            bltools.mix("rirs.h5", signals="speech", duration=0.25, seed=1).save("clips.h5")
            bltools.baseline("clips.h5", window=0.05, search="horizon").save("preds.h5")
            for name, own in results.items():
                own.append(measure(name, count, rate, count == counts[-1]))
        title = f"{mics} microphones, {rate} Hz; {sizes} records"
        heading(title, "command", "shell, s", "peak MB", "Python, s", "against the peer")
        for name, (_, *own) in results.items():
            times, peaks, calls, ratios = zip(*own, strict=True)
            cells = (
                ", ".join(format(x, spec) for x in xs) for xs, spec in ((times, ".2f"), (peaks, ".0f"), (calls, ".3f"))
            )
            row(name, *cells, ratios[-1])


if __name__ == "__main__":
    main([commands], __doc__)
