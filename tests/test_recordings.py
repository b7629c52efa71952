"""Recordings in files and live streams, for the classical methods and the built-in model alike."""

import json
import struct
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BL, apart, estimates, hiss, plane_wave, refusal, shell, write_audio

import bltools
from bltools import InputError
from bltools.geometry.presets import PRESETS
from bltools.localize.windows import slide
from bltools.storage.recordings import from_array

MICS = PRESETS["respeaker-usb"].mics
both = pytest.mark.parametrize("locate", [bltools.baseline, bltools.infer])


def talker(seconds=1.0, rate=16000, azimuth=110):
    return plane_wave(MICS, azimuth, seconds=seconds, rate=rate)


def as_the_device_records(audio):
    return np.concatenate([hiss(audio.shape[1] / 16000)[None], audio, np.zeros_like(audio[:1])])


def azimuths(locate, source, **options):
    return estimates(locate(source, **{"array": "respeaker-usb"} | options))["azimuth"][:, 0]


@both
@pytest.mark.parametrize("rate", [8000, 16000, 44100, 48000])
def test_an_estimate_for_each_quarter_second_at_any_rate(locate, rate):
    rows = locate(write_audio("a.flac", talker(1.1, rate), rate), array="respeaker-usb").rows()
    assert rows.labels["time"].tolist() == [0.125, 0.375, 0.625, 0.875]
    assert apart(rows.estimates["azimuth"], 110).max() < 2


@both
def test_channel_maps(locate):
    write_audio("six.wav", as_the_device_records(talker()))
    assert apart(azimuths(locate, "six.wav"), 110).max() < 2
    assert apart(azimuths(locate, "six.wav", array=MICS, channels=[1, 2, 3, 4]), 110).max() < 2
    with pytest.raises(InputError, match=r"6 channels.*4 microphones.*--channels"):
        azimuths(locate, "six.wav", array=MICS)
    with pytest.raises(InputError, match="--array"):
        locate("six.wav")


@both
def test_digital_silence_and_sourceless_noise_give_no_estimate(locate):
    noise = np.random.default_rng(0).normal(0, 0.1, (4, 8000))
    found = azimuths(locate, np.hstack([np.zeros((4, 4000)), noise, talker(0.25)]), rate=16000)
    assert np.isnan(found).tolist() == [True, True, True, False]
    assert np.isnan(azimuths(locate, np.zeros((4, 8000)), rate=16000, min_confidence=0, window="all")).all()


@both
@pytest.mark.parametrize("fault", ["dead", "clipped"])
def test_a_bad_channel_is_named_and_left_out(locate, fault, caplog):
    audio = as_the_device_records(talker())
    audio[3] = 0.01 + 1e-4 * hiss() if fault == "dead" else (300 * audio[3]).clip(-1, 1)
    assert apart(azimuths(locate, write_audio("a.wav", audio)), 110).max() < 2
    assert f"channel 3 is {fault}" in caplog.text


@both
def test_folders_and_one_file_for_each_microphone(locate):
    write_audio("takes/b.wav", talker(azimuth=250))
    write_audio("takes/a.wav", talker(rate=48000), 48000)
    rows = locate("takes", array="respeaker-usb", window="all").rows()
    assert rows.labels["record"].tolist() == ["takes/a.wav", "takes/b.wav"]
    assert apart(rows.estimates["azimuth"][:, 0], [110, 250]).max() < 2
    for number, channel in zip((8, 9, 10, 11), talker(), strict=True):
        write_audio(f"mono/mic{number}.wav", channel)
    assert apart(azimuths(locate, "mono"), 110).max() < 2


@both
def test_long_windows_and_short_recordings(locate):
    audio = np.hstack([np.zeros((4, 70000), "f4"), talker(9)])
    assert apart(azimuths(locate, audio, rate=16000, window="all"), 110) < 2
    assert apart(azimuths(locate, audio, rate=16000, window=12), 110) < 2
    assert apart(azimuths(locate, talker(0.1), rate=16000), 110) < 2


@pytest.mark.parametrize("window", [0.25, "all"])
def test_memory_does_not_grow_with_a_recording(window):
    peaks = []
    for minutes in (1, 4):
        write_audio("a.wav", np.tile(talker(6), 10 * minutes))
        tracemalloc.start()
        azimuths(bltools.baseline, "a.wav", window=window, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@given(st.integers(1, 400_000), st.integers(200, 30_000), st.integers(200, 600_000))
def test_windows_are_where_they_should_be(length, size, hop):
    batches = list(slide(from_array(np.arange(length)[None].repeat(4, 0), 16000), [0, 1, 2, 3], size, hop))
    starts = list(range(0, max(length - size, 0) + 1, hop))
    assert np.concatenate([batch.audio[:, 0, 0] for batch in batches]).tolist() == starts
    assert np.concatenate([batch.middles for batch in batches]).tolist() == [s + min(size, length) / 2 for s in starts]


def test_unreadable_recordings():
    Path("a.m4a").write_bytes(b"\0\0\0\x20ftypM4A " + bytes(100))
    write_audio("nan.wav", np.full((4, 8000), np.nan), subtype="FLOAT")
    write_audio("empty.wav", np.zeros((4, 0)))
    for name, message in (("a.m4a", "convert it to WAV"), ("nan.wav", "NaN"), ("empty.wav", "no samples")):
        with pytest.raises(InputError, match=message):
            azimuths(bltools.baseline, name)


def pcm(audio):
    return (audio.T * 32767).astype("<i2").tobytes()


def wav_header(size):
    return b"RIFF" + struct.pack(
        "<I4s4sIHHIIHH4sI", size, b"WAVE", b"fmt ", 16, 1, 4, 16000, 128000, 8, 16, b"data", size
    )


@pytest.mark.parametrize(
    ("command", "header"),
    [
        (["baseline"], wav_header(0)),
        (["baseline"], wav_header(0xFFFFFFFF)),
        (["infer"], wav_header(0x7FFFF000)),
        (["baseline", "--raw", "s16le", "--rate", "16000", "--raw-channels", "4"], b""),
    ],
    ids=["zero", "all-ones", "sox", "raw"],
)
def test_a_live_stream_is_answered_as_each_window_ends(command, header):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["timeout", "100", *BL, *command, "-", "--array", "respeaker-usb"], **pipes) as process:
        process.stdin.write(header)
        for azimuth in (30, 140, 250):
            process.stdin.write(pcm(talker(0.25, azimuth=azimuth)))
            process.stdin.flush()
            assert apart(json.loads(process.stdout.readline())["azimuth"], azimuth) < 2
        process.stdin.close()
        assert process.stdout.read() == b""
    assert process.returncode == 0


def test_text_formats():
    write_audio("=a.flac", np.hstack([talker(0.25), np.zeros((4, 4000))]))
    assert shell("bl baseline =a.flac --array respeaker-usb --search horizon -o out.csv").returncode == 0
    header, found, silent = Path("out.csv").read_text().splitlines()
    assert header == "record,time,source,azimuth,elevation,confidence"
    assert found.startswith("'=a.flac,0.125,0,110.0,,0.9") and silent == "'=a.flac,0.375,0,,,0.0"
    assert "110.0" in shell("bl baseline --array respeaker-usb --format table < =a.flac").stdout
    assert "no true directions" in refusal(shell("bl baseline =a.flac --array respeaker-usb | bl score"))
