"""Sound in and out, against libsndfile and sines of known frequency."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from samples import assert_same, damaged, identity, saved, written

WAVE = {"x": ("f4", ["n", "time"])}


def tones(rate, seconds=0.5, hertz=(440, 1700)):
    time = np.arange(round(rate * seconds)) / rate
    return np.stack([0.4 * np.sin(2 * np.pi * frequency * time) for frequency in hertz], 1)


@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        *(
            ("a.wav", subtype)
            for subtype in ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"]
        ),
        ("a.flac", "PCM_16"),
        ("a.flac", "PCM_24"),
        ("a.ogg", "VORBIS"),
        ("a.mp3", "MPEG_LAYER_III"),
    ],
)
def test_each_format_is_decoded_and_mixed_down(read, name, subtype):
    soundfile.write(name, tones(16000), 16000, subtype)
    expected = soundfile.read(name, dtype="float32")[0].mean(1)[None]
    np.testing.assert_allclose(
        read(WAVE, name, "--sample-rate", 16000)["x"], expected, atol=1e-5, strict=True
    )


@pytest.mark.parametrize(("own", "wanted"), [(44100, 16000), (48000, 16000), (8000, 22050), (11127, 16000)])
def test_resampling_keeps_the_tones_in_time_and_drops_what_cannot_be_held(read, own, wanted):
    too_high = 0.15 * np.sin(2 * np.pi * 9000 * np.arange(own) / own) * (own > 18000)
    soundfile.write("a.wav", tones(own, 1).mean(1) + too_high, own, "FLOAT")
    [got] = read(WAVE, "a.wav", "--sample-rate", wanted)["x"]
    assert len(got) == wanted
    # The abrupt ends ring for as long as the filter is.
    inner = slice(wanted // 8, -wanted // 8)
    np.testing.assert_allclose(got[inner], tones(wanted, 1).mean(1)[inner], atol=1e-4)


def test_an_mp3_is_read_to_its_end_whatever_length_it_states(read):
    soundfile.write("a.mp3", tones(16000, 2), 16000)
    twice = written("twice.mp3", Path("a.mp3").read_bytes() * 2)
    # The encoder's padding between the two stays.
    assert 64_000 <= read(WAVE, twice, "--sample-rate", 16000)["x"].size < 68_000


def test_the_rate_is_given_or_stated_and_never_guessed(command, read, refused):
    soundfile.write("a.wav", tones(8000), 8000)
    assert "the sound has 8000 Hz" in refused(WAVE, "a.wav")
    written("preprocessor_config.json", json.dumps({"sampling_rate": 16000}))
    assert read(WAVE, "a.wav")["x"].shape == (1, 8000)
    assert read(WAVE, "a.wav", "--sample-rate", 4000)["x"].shape == (1, 2000)


def test_the_shape_decides_the_channels(read, refused):
    soundfile.write("a.wav", tones(8000), 8000)
    stored, arguments = soundfile.read("a.wav", dtype="int16")[0], ("a.wav", "--sample-rate", 8000)
    assert_same(read({"x": ("i2", ["n", 2, "time"])}, *arguments)["x"], stored.T[None])
    assert_same(read({"x": ("i2", [1, "time", 2])}, *arguments)["x"], stored[None])
    assert read({"x": ("f4", ["time"])}, *arguments)["x"].shape == (4000,)
    assert read({"x": ("f4", ["n", "channels", "time"])}, *arguments)["x"].shape == (1, 1, 4000)
    assert "has 4000 samples, but the input takes 512" in refused({"x": ("f4", ["n", 512])}, *arguments)


def test_a_folder_of_sounds_gives_a_folder_of_sounds(command):
    Path("clips").mkdir()
    clips = {"one": tones(8000, 0.1)[:, 0], "two": tones(8000, 0.3)[:, 1] * 5}
    for name, clip in clips.items():
        soundfile.write(f"clips/{name}.wav", clip, 8000, "FLOAT")
    command("run", saved(identity(**WAVE)), "clips", "--sample-rate", 8000, "-o", "out/")
    for name, clip in clips.items():
        got, rate = soundfile.read(f"out/{name}.wav")
        assert rate == 8000
        # The loud one is not clipped.
        np.testing.assert_allclose(got, clip, atol=2**-15)


def test_written_sound_needs_its_rate(command):
    np.save("x.npy", tones(8000).T[None].astype("f4"))
    run = "run", saved(identity(x=("f4", [1, 2, "time"]))), "x.npy", "-o", "out.wav"
    assert "--sample-rate" in command(*run, status=1).err
    written("model.onnx.json", json.dumps({"audio": {"sample_rate": 22050}}))
    command(*run)
    got, rate = soundfile.read("out.wav")
    assert rate == 22050
    np.testing.assert_allclose(got, tones(8000), atol=2**-15)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3"])
def test_a_file_that_is_cut_off_or_damaged_gives_an_error(command, refused, name):
    soundfile.write(name, np.random.default_rng(0).uniform(-0.5, 0.5, 24000), 8000)
    whole = Path(name).read_bytes()
    assert name in refused(WAVE, written(name, whole[: len(whole) * 3 // 4]), "--sample-rate", 8000)
    soundfile.write(name, tones(8000, 0.02), 8000)
    for contents in damaged(Path(name).read_bytes(), 40):
        outcome = command("run", "model.onnx", written(name, contents), "--sample-rate", 8000, status=None)
        assert outcome.status == 0 or name in outcome.err
