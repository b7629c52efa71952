"""The two papers' networks, training signals and recipes."""

import csv
from pathlib import Path

import literal
import numpy as np
import pytest
import soundfile
import torch
from scipy import linalg, signal
from support import DISC, FREE, LINE, ROOT, apart, clips, estimates, hiss, plane_wave, shell, write_audio

import bltools
from bltools import InputError
from bltools.geometry.arrays import circle
from bltools.models import wavegan
from bltools.models.adversarial import spectral_distance
from bltools.models.batches import Batch
from bltools.models.beamlearning import BeamLearning
from bltools.models.optimiser import Optimiser
from bltools.models.phase_cnn import PhaseCnn
from bltools.signals import autoregressive
from bltools.signals.activity import voiced

MICS = circle(6, 0.04, True)
FOUR = np.outer(np.arange(4) - 1.5, [0.08, 0, 0])


def paper_network(**options):
    torch.manual_seed(0)
    return BeamLearning(MICS, 44100, **{"size": "paper", "frame": 1024, "classes": None, "elevation": False} | options)


def test_the_paper_network_has_its_size_and_in_float32_the_outputs_and_gradients_of_a_literal_one():
    network, frames = paper_network().eval(), torch.randn(2, 7, 1024)
    parameters = list(network.parameters())
    assert 1.15e6 <= sum(p.numel() for p in parameters) <= 1.165e6
    ours, theirs = network(frames), literal.beamlearning(network, frames)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    for mine, other in zip(
        *(torch.autograd.grad(out.square().sum(), parameters) for out in (ours, theirs)), strict=True
    ):
        assert (mine - other).norm() < 1e-3 * other.norm()
    network.freeze()
    torch.testing.assert_close(network(frames), ours)


def test_the_paper_procedure():
    network = paper_network(elevation=True)
    weights = torch.cat([p.flatten() for name, p in network.named_parameters() if "norm" not in name])
    assert weights.abs().max() <= 0.2 and weights.std().item() == pytest.approx(0.088, abs=0.002)  # 0.1, cut at 2σ
    regimen = network.regimen(44100, None)
    assert regimen.shapes == ((100, 1024),) and regimen.steps * 100 == 150 * 38_400 and len(network.outputs) == 3
    optimiser = Optimiser(network, regimen)
    assert [optimiser.rate(share) for share in (0, 1 / 3, 1)] == pytest.approx([1e-3, 1e-4, 1e-6])
    assert not optimiser.groups


@pytest.mark.parametrize(
    ("target", "wanted"), [("one-hot", [0, 0, 0, 1]), ("gibbs", np.exp(-(np.array([1.25, 1.75, 0.75, 0.25]) ** 2)))]
)
def test_class_targets(monkeypatch, target, wanted):
    network = paper_network(size="small", classes=4, target=target)  # centres at 225°, 315°, 45° and 135°
    logits = torch.zeros(1, 4, requires_grad=True)
    monkeypatch.setattr(network, "forward", lambda frames: logits)
    truth = np.array([[[np.cos(np.radians(112.5)), np.sin(np.radians(112.5)), 0]]])
    network.loss(Batch(np.zeros((1, 7, 1024), "f4"), truth, MICS, 44100))[0].backward()
    assert 0.25 - logits.grad[0].numpy() == pytest.approx(wanted / np.sum(wanted), abs=1e-6)


def test_init_with_other_classes_keeps_all_but_the_last_layer(stored):
    before, after = (
        bltools.load(stored / "model.h5"),
        bltools.train(stored / "clips.h5", init=stored / "model.h5", classes=8, steps=1),
    )
    assert after.weights["dense.weight"].shape == (8, 32) and after.curves["validation_error"][0] < 25
    assert after.weights["filterbanks.2.depthwise"] == pytest.approx(
        before.weights["filterbanks.2.depthwise"], abs=0.01
    )


def test_a_filter_that_subtracts_two_microphones_is_a_dipole():
    network = paper_network()
    layer = network.filterbanks[0]
    with torch.no_grad():
        layer.depthwise[:], layer.depthwise_bias[:], layer.pointwise.weight[:] = 1, 0, 0
        layer.pointwise.weight[0, [4, 16]] = torch.tensor([0.001, -0.001])  # the microphones at 0° and 180°
    network.freeze()
    level = network.directivity(1, np.array([0, 60, 90]), np.array([500]))[0, :, 0]
    assert level[0] - level[1] == pytest.approx(6, abs=0.3) and level[0] - level[2] > 40


def test_the_phase_cnn_is_the_published_one():
    network = PhaseCnn(FOUR, 16000, frame=256, classes=37, elevation=False, target="one-hot").eval()
    assert sum(p.numel() for p in network.parameters()) == 4_444_133
    frames = torch.randn(3, 4, 256)
    torch.testing.assert_close(network(frames), literal.phase_cnn(network, frames), atol=1e-4, rtol=1e-3)
    dropped = network.train()._dropout(torch.ones(64, 512))
    assert set(dropped.unique().tolist()) == {0, 2} and dropped.mean().item() == pytest.approx(1, abs=0.02)


def test_the_phase_cnn_learns_and_is_scored_by_frame():
    made = clips(FREE, LINE, {"azimuth": {"values": [0, 90, 180]}}, records=60, duration=0.1)
    model = bltools.train(made, arch="phase-cnn", classes=3, snr="inf", steps=60, seed=1)
    (row,) = bltools.score(bltools.infer(made, model=model, window=0.016, hop=127 / 16000))
    assert row["n"] == 6 * 11 and row["accuracy"] > 0.8


def test_wavegan_is_the_published_one():
    generator, critic, latents = wavegan.Generator(4).eval(), wavegan.Critic(4).eval(), torch.rand(2, 100)
    for parameter in (*generator.parameters(), *critic.parameters()):
        torch.nn.init.normal_(parameter, std=0.1)
    torch.testing.assert_close(
        (generator(latents), critic(generator(latents))), literal.wavegan(generator, critic, latents)
    )
    assert [layer.out_channels for layer in wavegan.Generator().layers] == [512, 256, 128, 64, 1]
    ramp = torch.arange(5.0)[None, :, None]
    assert [wavegan._shifted(ramp, by).flatten().tolist() for by in (2, -1)] == [[2, 1, 0, 1, 2], [1, 2, 3, 4, 3]]


def rumble(seconds, seed):
    return 0.1 * signal.lfilter([1], [1, -1.6, 0.8], hiss(seconds, seed))


@pytest.fixture
def corpus():
    for speaker in range(4):
        write_audio(f"speech/{speaker}/a.wav", rumble(2, speaker))
    return "speech"


def sounds(folder):
    return np.array([soundfile.read(path)[0][:16384] for path in sorted(Path(folder).iterdir())])


def test_a_wavegan_comes_closer_to_its_corpus_and_samples_by_seed(corpus):
    model = bltools.synth(corpus, width=2, batch=4, steps=40, seed=1, output="gan.h5")
    assert model.curves["spectral_distance"][-1] < 0.7 * model.curves["spectral_distance"][0]
    few, more = (sounds(bltools.synth("gan.h5", count=count, seed=2, output=str(count))) for count in (2, 3))
    assert few == pytest.approx(more[:2], abs=1e-5) and more.shape == (3, 16384) and abs(more[0] - more[1]).max() > 0.01
    with pytest.raises(InputError, match="not an empty folder"):
        bltools.synth("gan.h5", output="speech")
    with pytest.raises(InputError, match="makes sound"):
        bltools.infer(clips(), model="gan.h5")


def test_fitted_blocks_solve_the_normal_equations_and_sound_like_the_corpus(corpus):
    block = rumble(0.025, 0)
    lags = np.correlate(*[block * np.hanning(400)] * 2, "full")[399:416]
    assert autoregressive.fit(block)[0][0, 1:] == pytest.approx(-linalg.solve_toeplitz(lags[:-1], lags[1:]), abs=1e-3)
    made = sounds(bltools.synth(bltools.synth(corpus, method="bsar"), count=8, output="made"))
    real = sounds("speech/0")
    assert (
        spectral_distance(made / made.std(), real / real.std())
        < 1.5
        < spectral_distance(hiss(1.024) * 10, real / real.std())
    )


def test_the_voice_detector_keeps_vowels_and_the_consonants_beside_them():
    time = np.arange(3200) / 16000
    vowel, hum, consonant = np.sin(2 * np.pi * 200 * time), 1e-3 * np.sin(2 * np.pi * 100 * time), 0.01 * hiss(0.1)
    audio = np.concatenate([hum, hum, consonant, vowel, hum, consonant, hum])[None]
    assert np.array_equal(voiced(audio, 16000)[0], np.concatenate([consonant, vowel]))


@pytest.mark.parametrize(("pauses", "low", "high"), [("avoid", 0, 0.03), ("keep", 0.55, 0.9), ("vad", 0, 0)])
def test_pauses_are_avoided_kept_or_cut(pauses, low, high):
    write_audio("a.wav", np.concatenate([hiss(0.45), 1e-3 * np.sin(np.arange(21600) / 30)]))
    made = clips(FREE, DISC, {"distance": 1}, records=100, signals="a.wav", duration=0.02, pauses=pauses)
    assert low <= (made.array().std(axis=(1, 2)) < 3e-4).mean() <= high


def test_signals_blend_by_weight(corpus):
    made = clips(FREE, records=1000, signals=["speech=3", "noise", "tones=0.001"], duration=0.01)
    assert (made.labels["corpus"] == "speech").mean() == pytest.approx(0.75, abs=0.04)
    with pytest.raises(InputError, match="the weight of noise"):
        clips(signals="noise=0")
    write_audio("snr=5/a.wav", hiss())
    assert clips(signals="snr=5").labels["corpus"][0] == "snr=5"


@pytest.mark.parametrize("method", ["cssm", "waves", "tops", "frida"])
def test_the_methods_from_pyroomacoustics_keep_our_conventions(method):
    def found(mics, azimuth):
        audio = plane_wave(mics, azimuth)
        return estimates(bltools.baseline(audio, rate=16000, array=mics, method=method, window="all"))["azimuth"]

    assert apart(found(MICS, 200), 200) <= 1
    with pytest.raises(InputError, match="at one height"):
        found(np.eye(4)[:, :3] / 10, 0)
    if method != "frida":
        assert apart(found(FOUR[:, [1, 0, 2]] / 2, 220), 320) < 5


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_the_beamlearning_recipe(corpus, forked):
    line = f"bash {ROOT}/examples/beamlearning/run.sh smoke 'my results' speech tones speech=2 noise"
    result = shell(line, forked)
    assert result.returncode == 0, result.stderr
    assert len(table("my results/steady.room2.csv")) == 4 * 6 and "adjacent" in table("my results/tones.classes.csv")[0]
    assert len(list(Path("my results").glob("*.png"))) == 7


def test_the_training_signals_recipe_and_that_it_skips_finished_steps(corpus, forked):
    write_audio("sounds/hiss/a.wav", hiss())
    five = np.outer(np.arange(5), [0.08, 0, 0])
    write_audio("measured/a.wav", plane_wave(five, 60))
    Path("measured/truth.csv").write_text("file,azimuth\na.wav,60\n")
    line = f"bash {ROOT}/examples/training-signals/run.sh smoke out sounds measured speech"
    result = shell(line, forked)
    assert result.returncode == 0, result.stderr
    rows = table("out/measured.csv")
    assert len(rows) == 8 and rows[-1]["method"] == "gcc-phat" and float(rows[-1]["accuracy"]) > 0.9
    Path("out/overall.csv").unlink()
    assert shell(line, forked).stderr == "making out/overall.csv\n"
