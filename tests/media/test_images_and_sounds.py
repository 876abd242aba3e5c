"""Images and sounds as people have them."""

import av
import numpy as np
import PIL.Image
import pytest
import soundfile

from lmms_eval_tasks.errors import MediaError
from lmms_eval_tasks.media.audio import audio_seconds, read_audio
from lmms_eval_tasks.media.checks import check_medium
from lmms_eval_tasks.media.images import read_image


def test_images(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.new("CMYK", (40, 20), (255, 0, 0, 0)).save(tmp_path / "é a.jpg", exif=exif)
    PIL.Image.new("RGBA", (4, 4)).save(tmp_path / "clear.png")
    PIL.Image.new("I;16", (4, 4), 32896).save(tmp_path / "deep.png")
    turned = read_image(tmp_path / "é a.jpg")
    assert (turned.size, turned.getpixel((5, 5))) == ((20, 40), (0, 255, 255))
    assert [read_image(tmp_path / name).getpixel((0, 0)) for name in ("clear.png", "deep.png")] == [
        (255,) * 3,
        (128,) * 3,
    ]


def test_sounds(tmp_path):
    tone = np.sin(np.arange(8000) * 2 * np.pi * 440 / 8000).astype("float32") / 2
    for name in ("a.mp3", "a.flac"):
        soundfile.write(tmp_path / name, np.stack([tone, tone], axis=1), 8000)
    with av.open(str(tmp_path / "a.m4a"), "w") as container:
        stream, frame = (
            container.add_stream("aac", rate=8000, layout="mono"),
            av.AudioFrame.from_ndarray(tone[None], "fltp", "mono"),
        )
        frame.rate = 8000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    for name in ("a.mp3", "a.flac", "a.m4a"):
        samples = read_audio(tmp_path / name)
        assert np.abs(np.fft.rfft(samples)).argmax() * 16000 / len(samples) == pytest.approx(440, abs=2)


def test_deep_images_are_scaled_or_refused_by_the_check_too(tmp_path):
    PIL.Image.fromarray(np.full((4, 4), 32896, ">u2")).save(tmp_path / "big-endian.tif")
    assert read_image(tmp_path / "big-endian.tif").getpixel((0, 0)) == (128,) * 3
    PIL.Image.new("F", (4, 4), 0.5).save(tmp_path / "float.tif")
    with pytest.raises(MediaError, match="8 or 16 bits"):
        check_medium(tmp_path / "float.tif", "image")


@pytest.mark.parametrize("kind", ["mp3", "flac"])
def test_a_sound_that_was_written_to_a_pipe_is_read_whole(kind, tmp_path):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (1, 160000)).astype("float32")
    noise[:, 16000:] = 0  # so that the first frames' bit rate is no guide to the length
    with (tmp_path / f"a.{kind}").open("wb") as file:
        pipe = type("Pipe", (), {"write": staticmethod(file.write)})()
        with av.open(pipe, "w", format=kind) as container:
            stream = container.add_stream(kind, rate=16000, layout="mono", options={"flags": "+qscale"})
            frame = av.AudioFrame.from_ndarray(noise, "fltp", "mono")
            frame.rate = 16000
            container.mux([*stream.encode(frame), *stream.encode(None)])
    assert audio_seconds(tmp_path / f"a.{kind}") == pytest.approx(10, abs=0.15)


@pytest.mark.parametrize(("samples", "message"), [([0, np.nan], "not numbers"), ([], "no samples")])
def test_a_sound_without_usable_samples_is_refused(samples, message, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.array(samples), 16000, subtype="FLOAT")
    with pytest.raises(MediaError, match=message):
        check_medium(tmp_path / "a.wav", "audio")


@pytest.mark.parametrize("kind", ["wav", "m4a"])
def test_eight_channels_are_mixed(kind, tmp_path):
    tone = np.sin(np.arange(16000) / 5).astype("float32") / 2
    with av.open(str(tmp_path / f"a.{kind}"), "w") as container:
        stream = container.add_stream({"wav": "pcm_s16le", "m4a": "aac"}[kind], rate=16000, layout="7.1")
        frame = av.AudioFrame.from_ndarray(np.repeat(tone, 8)[None], "flt", "7.1")
        frame.rate = 16000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    assert read_audio(tmp_path / f"a.{kind}").std() == pytest.approx(tone.std(), rel=0.2)


def test_tags_are_passed_over_but_a_hole_is_refused(tmp_path):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 64000)
    for file in (tmp_path / "a.flac", tmp_path / "a.mp3"):
        soundfile.write(file, noise, 16000)
        file.write_bytes(whole := file.read_bytes() + b"TAG".ljust(128, b" "))
        assert audio_seconds(file) == pytest.approx(4, abs=0.1)
        file.write_bytes(whole[:4000] + bytes(4000) + whole[8000:])
        with pytest.raises(MediaError, match="not readable"):
            read_audio(file)
