"""Several talkers and walking ones, beside the classical methods. Needs real sound, as accuracy.py does."""

import csv
import itertools
import json
from pathlib import Path

import numpy as np
import peers
from accuracy import BANDS, in_memory
from harness import heading, main, row

import bltools
from bltools.geometry.ambiguity import Ambiguity
from bltools.scoring.matching import match

ROOMS = {"size": {"min": [4, 4, 2.6], "max": [10, 10, 4]}, "rt60": {"min": 0.3, "max": 0.8}}
SEATED = {"distance": {"min": 1, "max": 3}, "elevation": {"min": -10, "max": 20}, "margin": 0.3, "separation": 30}
GOLDEN = (1 + 5**0.5) / 2
ICOSAHEDRON = [np.roll([0, a, b * GOLDEN], k) for a in (-1, 1) for b in (-1, 1) for k in range(3)]
BALL = {"mics": (0.06 * np.array(ICOSAHEDRON) / np.hypot(1, GOLDEN)).tolist()}
WALKER = {"path": "random", "talk": {"min": 1.5, "max": 4}, "pause": {"min": 0.4, "max": 1.5}, "margin": 0.5}
WINDOWS = {"window": 0.256, "hop": 0.128}


def cached(options, name, make):
    """Test sets and classical results do not depend on the model."""
    path = (options.cache or Path()) / f"{(options.speech or Path('test')).name} {name}"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        made = make()
        made.save(path) if path.suffix == ".h5" else path.write_text(json.dumps(made))
    return bltools.load(path) if path.suffix == ".h5" else json.loads(path.read_text())


def talking(options, name, array, sources, records, seed, pauses="avoid"):
    def make():
        responses = bltools.rir({"room": ROOMS, "array": array, "sources": sources}, records=records, seed=seed)
        speech = options.speech or options.data / "signals/test/speech"
        return bltools.augment(bltools.mix(responses, signals=speech, pauses=pauses, seed=seed), snr=10, seed=seed)

    return in_memory(cached(options, f"{name}.h5", make))


def infer(options, audio, **how):
    return bltools.infer(audio, model=options.model or "builtin", **how)


def missed(predictions):
    return 100 * (1 - bltools.score(predictions, threshold=10)[0]["recall"])


def two(options):
    heading("Per cent of talkers missed, of two in 1 s", "array", "built-in", "best classical", "ratio", "its settings")
    for array in ("uma8", "respeaker-usb"):
        clips = talking(options, f"two {array}", {"preset": array}, SEATED | {"count": 2}, 300, 501)

        def sweep(clips=clips):
            tried = itertools.product(peers.DOA, BANDS, (256, 512, 1024), ["horizon"])
            each = [dict(zip(("method", "band", "nfft", "search"), values, strict=True)) for values in tried]
            best = sorted((missed(bltools.baseline(clips, sources=2, **how)), k) for k, how in enumerate(each))
            spheres = [each[k] | {"search": "sphere"} for _, k in best[:4]]
            results = [(missed(bltools.baseline(clips, sources=2, **how)), how) for how in spheres]
            return min([(best[0][0], each[best[0][1]]), *results], key=lambda result: result[0])

        ours, (theirs, how) = missed(infer(options, clips, sources=2)), cached(options, f"two {array}.json", sweep)
        row(array, ours, theirs, ours / theirs, " ".join(map(str, how.values())))


def counting(options):
    heading("Per cent of 1 s windows counted right", "array", "method", "0", "1", "2", "3", "all", "F-score, 10°")
    for array in ("uma8", "respeaker-usb"):
        sources = SEATED | {"count": {"values": [0, 1, 2, 3]}}
        clips = talking(options, f"count {array}", {"preset": array}, sources, 400, 502)
        for found in (infer(options, clips, sources="auto"), bltools.baseline(clips, sources="auto")):
            found = found.in_memory()
            (whole,), each = bltools.score(found, threshold=10), bltools.score(found, by="count")
            row(array, found.method, *(100 * r["count_accuracy"] for r in (*each, whole)), whole["f_score"])


def measured(options):
    folder = options.data / "measured/respeaker_several_sources"
    table = list(csv.DictReader((folder / "truth.csv").read_text().splitlines()))
    heading("Real talkers: each one's error over the whole file", "file", "built-in", "NormMUSIC", "auto counts")
    for name, own in itertools.groupby(table, lambda line: line["file"]):
        truth = {"azimuth": np.array([[float(line["azimuth_deg"]) for line in own]])}
        how = {"array": folder / "mics.csv", "window": "all", "min_confidence": 0}
        count = truth["azimuth"].size
        both = (
            infer(options, folder / name, sources=count, **how),
            bltools.baseline(folder / name, method="normmusic", sources=count, **how),
        )
        errors = (match(Ambiguity(found.header.mics), truth, found.rows().estimates).azimuth[0] for found in both)
        counted = np.isfinite(infer(options, folder / name, sources="auto", **how).rows().estimates["azimuth"]).sum()
        row(name, *(", ".join(f"{error:.0f}" for error in each) for each in errors), counted)


def walking(options):
    """The speech's own pauses are cut out, so that the scene's are the only ones and the labels are true."""
    clips = talking(options, "walking", BALL, WALKER | {"elevation": {"min": -20, "max": 20}}, 20, 503, "vad")

    def cells(found):
        (scored,), rows = bltools.score(found, threshold=10), found.rows()
        errors = match(Ambiguity(found.header.mics), rows.labels, rows.estimates).great_circle
        answered = float(np.sqrt(np.nanmean(errors**2)))
        return [scored["great_circle_rms"], answered, scored["missed"], scored["n"], scored.get("id_switches", "")]

    def sweep():
        """The best band and STFT for SRP-PHAT, and then the tracker's best settings for it."""
        tried = [bltools.baseline(clips, band=b, nfft=n, **WINDOWS).in_memory() for b in BANDS[2:] for n in (256, 512)]
        best = min(tried, key=lambda found: cells(bltools.track(found, sources=1, start=0))[0])
        settings = itertools.product((0.15, 0.3, 0.6, 1.2, 3), (12, 25, 50), [0])
        tracks = (bltools.track(best, sources=1, accuracy=a, agility=g, start=s) for a, g, s in settings)
        return cells(best), min(cells(found.in_memory()) for found in tracks)

    heading("A walking talker: great-circle RMS", "method", "all", "answered", "missed", "windows", "id switches")
    ours = infer(options, clips, **WINDOWS).in_memory()
    row("built-in", *cells(ours))
    row("built-in, `bl track --sources 1`", *cells(bltools.track(ours, sources=1).in_memory()))
    row("built-in, with `--start 0` too", *cells(bltools.track(ours, sources=1, start=0).in_memory()))
    for name, values in zip(("SRP-PHAT", "SRP-PHAT, tracked"), cached(options, "walking.json", sweep), strict=True):
        row(name, *values)


if __name__ == "__main__":
    folders = {"data": "holds signals/ and measured/", "cache": "keeps test sets between runs"}
    main([two, counting, measured, walking], __doc__, **folders, model="default: builtin", speech="other speakers")
