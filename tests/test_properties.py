"""What must not change the answer."""

import io
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DISC, ROOM, SOLID, apart, clips, error_db, estimates, scene

import bltools
from bltools.storage import hdf5
from bltools.storage.loading import unpack

METHODS = ["srp-phat", "music", "normmusic", "gcc-phat", "builtin"]
SEEDS = st.integers(0, 2**32)


def azimuths(made, method, **options):
    found = bltools.infer(made, **options) if method == "builtin" else bltools.baseline(made, method=method, **options)
    return estimates(found)["azimuth"][:, 0]


def heard(size, position, heading, source):
    spec = scene(
        {"size": size, "absorption": 0.6}, DISC | {"position": position, "heading": heading}, {"position": source}
    )
    return bltools.mix(bltools.rir(spec, records=1, seed=0), signals="noise", duration=0.1, seed=0)


@settings(max_examples=8)
@given(x=st.floats(0.5, 1.5), y=st.floats(0.5, 4.5), heading=st.floats(0, 270))
def test_a_whole_room_turned_with_its_array_sounds_the_same(x, y, heading):
    first = heard([6, 5, 3], [3.2, 2.1, 1.4], heading, [x, y, 1.6])
    turned = heard([5, 6, 3], [5 - 2.1, 3.2, 1.4], heading + 90, [5 - y, x, 1.6])
    assert apart(turned.labels["azimuth"], first.labels["azimuth"]) < 1e-6
    assert error_db(turned.array(), first.array()) < -60


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=6)
@given(azimuth=st.floats(0, 360), turn=st.floats(0, 360), array=st.sampled_from([DISC, SOLID]))
def test_turning_the_scene_turns_the_answer(method, azimuth, turn, array):
    def answer(heading):
        source = {"position": [2 * np.cos(np.radians(azimuth)), 2 * np.sin(np.radians(azimuth)), 0]}
        return azimuths(
            bltools.augment(clips({"rt60": 0}, array | {"heading": heading}, source, 1), snr=30, seed=0), method
        )

    assert apart(answer(-turn), answer(0) + turn) < 2.5


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=6)
@given(order=st.permutations(range(7)), decibels=st.floats(-60, 60), seed=SEEDS)
def test_channel_order_and_gain_change_nothing(method, order, decibels, seed):
    made = bltools.augment(clips(records=1, seed=seed), snr=20, seed=seed)
    changed = bltools.from_arrays(made.array()[:, order] * 10 ** (decibels / 20), made.header.mics[order], 16000)
    assert apart(azimuths(changed, method), azimuths(made, method)) < 0.1


def as_bytes(stored):
    return b"".join(hdf5.encode(stored.contents())[1])


def through_a_pipe(stored):
    return unpack(hdf5.read_stream(io.BytesIO(as_bytes(stored)), "a pipe"), "a pipe", Path("-"))


def through_a_file(stored):
    stored.save(name := f"{len(stored.header.history)}.h5")
    return bltools.load(name)


def pipeline(seed, copies, threads=1, link=lambda stored: stored):
    """The bytes of its clips and of its predictions. `link` takes each stage's result to the next."""
    spec = scene(ROOM, SOLID, {"count": {"min": 1, "max": 2}})

    def noisy():
        rirs = link(bltools.rir(spec, records=5, seed=seed, threads=threads))
        clean = bltools.mix(rirs, signals=["bsar", "tones"], duration=0.1, per_rir=copies, seed=seed, threads=threads)
        faults = {"snr": [5, 20], "noise": "diffuse", "gain_error": 1, "clip": 1}
        return link(bltools.augment(link(clean), **faults, seed=seed, threads=threads))

    return as_bytes(noisy()), as_bytes(link(bltools.baseline(noisy(), window=0.05, threads=threads)))


@settings(max_examples=6)
@given(seed=SEEDS, copies=st.integers(1, 3))
def test_piped_equals_stored_equals_chained(seed, copies):
    assert (
        pipeline(seed, copies, link=through_a_pipe)
        == pipeline(seed, copies, link=through_a_file)
        == pipeline(seed, copies)
    )


@settings(max_examples=6)
@given(seed=SEEDS, copies=st.integers(1, 3), threads=st.integers(1, 4), size=st.integers(1, 300_000))
def test_batch_size_and_threads_change_nothing(seed, copies, threads, size):
    usual = pipeline(seed, copies)
    with mock.patch.object(hdf5, "BATCH_BYTES", size), mock.patch("bltools.stages.locate.BATCH_VALUES", size // 8):
        assert pipeline(seed, copies, threads) == usual


@settings(max_examples=3)
@given(seed=SEEDS, threads=st.integers(2, 3), size=st.integers(1, 100_000))
def test_a_network_gives_the_same_on_any_threads_and_to_rounding_in_any_batches(seed, threads, size):
    made = bltools.augment(clips(records=4, seed=seed, duration=0.1), snr=20, seed=seed)
    usual = azimuths(made, "builtin", threads=1)
    with mock.patch("bltools.stages.locate.BATCH_VALUES", size // 8):
        cut = azimuths(made, "builtin", threads=1)
        assert np.array_equal(azimuths(made, "builtin", threads=threads), cut) and apart(cut, usual).max() < 0.01
