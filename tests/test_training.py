from pathlib import Path

import numpy as np
import pytest
import torch
from support import DISC, FREE, LINE, ROOM, SOLID, apart, clips, estimates, plane_wave, same_weights, scene, write_audio

import bltools
from bltools import InputError
from bltools.geometry.arrays import circle
from bltools.models.batches import Batches, Corruption, Regimen
from bltools.parallel import process_map
from bltools.signals.ambience import Ambience
from bltools.signals.noise import Snr
from bltools.stages.supplies import StoredSupply


def test_a_model_learns_and_is_scored_only_on_records_that_it_never_saw(stored):
    (row,) = bltools.score(bltools.infer(stored / "clips.h5", model=stored / "model.h5"))
    assert row["n"] == 20 and row["mean"] < 15
    fresh = bltools.mix(bltools.rir(stored / "room.yaml", seed=2), signals="noise", samples=1024)
    assert bltools.score(bltools.infer(fresh, model=stored / "model.h5"))[0]["n"] == 200
    noisy = bltools.augment(stored / "clips.h5", snr="0,10")
    assert bltools.score(bltools.infer(noisy, model=stored / "model.h5"))[0]["n"] == 40


def test_the_best_weights_are_kept(monkeypatch, stored):
    errors, snapshots = iter([9, 2, 5, 7, 8, 9, 9, 9, 9, 9, 9]), []

    def scripted(trainee):
        snapshots.append(trainee.network.dense.weight.detach().numpy().copy())
        return {"validation_loss": next(errors), "validation_error": 1.0}

    monkeypatch.setattr("bltools.models.supervised.Supervised.validate", scripted)
    model = bltools.train(stored / "clips.h5", steps=15)
    assert len(snapshots) > 2 and np.array_equal(model.weights["dense.weight"], snapshots[1])


def test_classification_on_a_line_answers_with_class_centres():
    made = clips(FREE, LINE, records=300, duration=0.024)
    found = bltools.infer(made, model=bltools.train(made, task="classification", classes=7, steps=100, seed=1))
    assert set(estimates(found)["azimuth"].round(6).ravel()) <= set(range(0, 181, 30))
    assert bltools.score(found)[0]["mean"] < 15


def test_training_on_a_scene_needs_no_file_and_learns_elevation_where_it_varies():
    spec = scene(FREE, SOLID, {"elevation": {"min": -70, "max": 70}})
    model = bltools.train(spec, signals="noise", steps=150, seed=1)
    assert not list(Path().iterdir())
    found = estimates(bltools.infer(plane_wave(SOLID["mics"], 90, 45), rate=16000, model=model, window="all"))
    assert apart(found["azimuth"], 90) < 15 and abs(found["elevation"] - 45) < 15


def test_a_seed_fixes_the_weights_and_init_starts_from_them(stored):
    first, second = (bltools.train(stored / "clips.h5", steps=3, seed=4) for _ in range(2))
    assert all(np.array_equal(first.weights[name], second.weights[name]) for name in first.weights)
    continued = bltools.train(clips(), init=stored / "model.h5", steps=1)
    assert continued.curves["validation_error"][0] < 30 < first.curves["validation_error"][0]
    assert np.isin(bltools.load(stored / "model.h5").seen, continued.seen).all()


def batches(records, snr=None):
    corruption = Corruption(snr and Snr.parse(snr), [Ambience("white")])
    return Batches(StoredSupply(records, 1), Regimen(((8, 1024),), 10), corruption, 1, "train")


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_loader_workers_give_the_same_batches(stored, context):
    source = batches(bltools.load(stored / "clips.h5"))
    for index, loaded in zip(range(5), process_map(source.__getitem__, range(5), 2, context), strict=True):
        assert np.array_equal(source[index].audio, loaded.audio)


def test_noise_is_added_by_default_only_to_clean_clips(stored):
    def is_untouched(records, snr=None):
        return np.isin(abs(batches(records, snr)[0].audio), abs(records.array())).all()

    noisy = bltools.augment(stored / "clips.h5", snr=20, seed=1)
    assert is_untouched(noisy) and not is_untouched(noisy, "5")
    assert not is_untouched(bltools.load(stored / "clips.h5"))


def test_a_model_refuses_another_array_and_a_dead_channel_but_resamples(stored):
    model, mics = stored / "model.h5", circle(6, 0.04, True)
    with pytest.raises(InputError, match=r"8 cm across.*6\.4 cm across"):
        bltools.infer(clips(array={"circle": {"count": 6, "radius": 0.032, "center": True}}), model=model)
    audio = plane_wave(mics, 200, rate=48000)
    assert apart(estimates(bltools.infer(write_audio("a.wav", audio, 48000), model=model))["azimuth"], 200).max() < 15
    audio[5] = 0
    with pytest.raises(InputError, match="channel 5 is dead"):
        bltools.infer(audio, rate=48000, model=model).rows()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "regression", "classes": 8}, "--classes needs"),
        ({"signals": "noise"}, "--signals is for training on a scene"),
        ({"size": "huge"}, "choose from small, medium, paper"),
        ({"output": "missing/model.h5"}, "folder missing"),
    ],
)
def test_bad_options_are_refused_before_training(stored, options, message):
    with pytest.raises(InputError, match=message):
        bltools.train(stored / "clips.h5", **options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("arch", ["beamlearning", "steered"])
def test_a_gpu_trains_and_infers_as_the_cpu_does(arch):
    made = clips(ROOM, DISC, records=40)
    model = bltools.train(made, arch=arch, steps=60, device="cuda")
    on_cpu, on_gpu = (estimates(bltools.infer(made, model=model, device=d))["azimuth"] for d in ("cpu", "cuda"))
    assert np.median(apart(on_cpu, on_gpu)) < 0.5


def test_many_files_are_read_where_they_lie_and_train_as_one(stored, monkeypatch):
    for index in range(100):
        bltools.select(stored / "clips.h5", records=(2 * index, 2 * index + 2)).save(f"{index}.h5")
    monkeypatch.setattr("tempfile.NamedTemporaryFile", None)
    parts = bltools.train(*(f"{index}.h5" for index in range(100)), steps=3, seed=1)
    assert same_weights(parts, bltools.train(stored / "clips.h5", steps=3, seed=1))
