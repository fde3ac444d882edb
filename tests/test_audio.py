import pickle

import numpy as np
import pytest
import soundfile
import torch
import torchaudio
from helpers import write
from recordings import ffmpeg, tones, write_sound
from writers import assert_equal, batches, read_all, write_tar

import turboloader
from turboloader import Arrays, Audio, DataError, Loader
from turboloader import transforms as T

SOUND = tones(5000).T.copy()


def load(path, *arguments, transform=None, **options):
    return read_all([path], fields=Audio("audio", *arguments, **options), transform=transform)[0]


@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"]
)
@pytest.mark.parametrize("channels", [1, 2, 3])
def test_wav_equals_soundfile(tmp_path, subtype, channels):
    path = write_sound(tmp_path / "a.wav", 999, channels=channels, subtype=subtype)
    expected = soundfile.read(path, dtype="float32", always_2d=True)[0].T
    assert_equal(load(path, mono=False), expected)
    assert_equal(load(path), expected.mean(0))


@pytest.mark.parametrize(
    "how",
    [
        "flac",
        "flac -sample_fmt s32",
        "mp3",
        "mp3 -b:a 32k",
        "mp3 -q:a 2",
        "ogg",
        "opus",
        "m4a",
        "aac",
        "mka",
    ],
)
def test_a_crop_equals_that_slice_of_the_whole_file(tmp_path, by_pyav, how):
    suffix, *options = how.split()
    original = write_sound(tmp_path / "a.wav", 48000 * 6, 48000)
    ffmpeg("-i", original, *options, path := tmp_path / f"a.{suffix}")
    whole = load(path, mono=False)
    expected = np.frombuffer(ffmpeg("-i", path, "-f", "f32le", "-"), "f4").reshape(-1, 2).T
    # Releases of FFmpeg differ in how much of the encoder's padding they cut off the end.
    assert abs(whole.shape[1] - expected.shape[1]) < 1024
    np.testing.assert_allclose(whole[:, :280_000], expected[:, :280_000], atol=1e-4)
    for start in (0, 1, 700, 3000, 9000, 100_001, 200_000, whole.shape[1] - 4800):
        crop = load(path, seconds=0.1, start=start / 48000, mono=False)
        assert_equal(crop, whole[:, start : start + 4800])
        assert_equal(by_pyav(load, path, seconds=0.1, start=start / 48000, mono=False), crop)


def test_ogg_whose_packets_cross_pages(tmp_path):
    path = write_sound(tmp_path / "a.ogg", 200_000, 44100)
    whole = load(path, mono=False)
    np.testing.assert_allclose(whole, soundfile.read(path)[0].T, atol=1e-5)
    for start in range(0, 150_000, 14_999):
        crop = load(path, seconds=1, start=start / 44100, mono=False)
        assert_equal(crop, whole[:, start : start + 44100])


@pytest.mark.parametrize(("stored", "wanted"), [(44100, 16000), (8000, 22050), (48000, 16000)])
def test_a_rate_gives_what_torchaudio_makes_of_the_whole_file(tmp_path, stored, wanted):
    path = write_sound(tmp_path / "a.wav", 9001, stored)
    whole = load(path, wanted)
    expected = torchaudio.transforms.Resample(stored, wanted)(torch.from_numpy(load(path)))
    np.testing.assert_allclose(whole, expected, atol=2e-5)
    for start in (0, 3, 1234, len(whole) - 400):
        assert_equal(load(path, wanted, 400 / wanted, start / wanted), whole[start : start + 400])


def test_where_crops_begin(tmp_path):
    whole = load(path := write_sound(tmp_path / "a.wav", 163))
    assert_equal(load(path, seconds=0.01, start="center"), whole[1:161])
    source = turboloader.open([path] * 50, Audio("audio", seconds=0.01))
    crops = read_all(source, seed=0, num_workers=0)
    assert {x.tobytes() for x in crops} == {whole[n : n + 160].tobytes() for n in range(4)}
    assert_equal(read_all(pickle.loads(pickle.dumps(source)), seed=0, num_workers=2), crops)


def test_short_sounds_are_padded_or_bad(tmp_path):
    paths = [write_sound(tmp_path / f"{x}/a.wav", n) for x, n in [("no", 100), ("yes", 160)]]
    padded = np.pad(load(paths[0]), (0, 60), constant_values=-1)
    assert_equal(load(paths[0], seconds=0.01, pad=-1), padded)
    [(sounds, labels)] = batches(tmp_path, fields=[Audio("audio", pad=-1), "label"])
    assert_equal(sounds, [padded, load(paths[1])])
    assert labels.tolist() == [0, 1]
    with pytest.raises(DataError, match=r"a\.wav.*100 of 160 samples"):
        load(paths[0], seconds=0.01, pad=None)
    with pytest.raises(DataError, match="before the start"):
        load(paths[0], start=1)


@pytest.mark.parametrize("lengths", [(100, 160), (160, 160)])
def test_sounds_of_different_rates_are_not_padded_into_one_batch(tmp_path, lengths):
    paths = [
        write_sound(tmp_path / f"{rate}.wav", count, rate)
        for count, rate in zip(lengths, (8000, 16000), strict=True)
    ]
    source = turboloader.open(paths, "audio")
    message = r"16000\.wav.*at 16000 Hz, but .*8000\.wav.* at 8000 Hz.*rate="
    for dataset in (source, source.subset([1, 0, 1]).subset([1, 2])):
        with pytest.raises(DataError, match=message):
            list(Loader(dataset, 2, on_error="skip"))
    assert len(list(Loader(source, 2, fields=Audio("audio", 8000)))) == 1
    [apart] = Loader(source, 2, fields=Audio("audio", pad=None), collate_fn=list)
    assert tuple(map(len, apart)) == lengths


def test_members_of_a_tar_may_be_in_any_format(tmp_path):
    paths = [write_sound(tmp_path / f"a.{suffix}") for suffix in ("wav", "flac")]
    tar = write_tar(tmp_path / "a.tar", [(f"{n}.x", x.read_bytes()) for n, x in enumerate(paths)])
    assert_equal(read_all(tar, fields=Audio("x")), list(map(load, paths)))


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg"])
def test_a_cut_file_is_bad(tmp_path, suffix):
    path = write_sound(tmp_path / f"a.{suffix}", 100_000)
    for length in (20, path.stat().st_size // 2):
        with pytest.raises(DataError, match=rf"b\.{suffix}.*(cut|truncated|no sound)"):
            load(write(tmp_path / f"b.{suffix}", path.read_bytes()[:length]))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Resample", {"orig_freq": 44100}),
        ("Resample", {"orig_freq": 3, "new_freq": 7, "lowpass_filter_width": 16, "rolloff": 0.9}),
        ("Resample", {"new_freq": 8000, "resampling_method": "sinc_interp_kaiser"}),
        ("Resample", {}),
        ("MelSpectrogram", {"n_mels": 80, "hop_length": 160}),
        ("MelSpectrogram", {"n_fft": 1024, "win_length": 801, "f_min": 50, "f_max": 7000}),
        ("MelSpectrogram", {"n_fft": 441, "n_mels": 20, "power": 1, "center": False, "pad": 9}),
        ("MelSpectrogram", {"n_fft": 308, "n_mels": 20, "power": 1.5, "normalized": True}),
        ("MelSpectrogram", {"n_mels": 40, "norm": "slaney", "mel_scale": "slaney"}),
        ("MelSpectrogram", {"n_mels": 40, "pad_mode": "replicate", "normalized": "frame_length"}),
        (
            "MelSpectrogram",
            {"n_mels": 40, "pad_mode": "constant", "window_fn": torch.hamming_window},
        ),
        ("AmplitudeToDB", {}),
        ("AmplitudeToDB", {"stype": "magnitude", "top_db": 30}),
    ],
)
def test_steps_equal_torchaudio(name, arguments):
    sound = torch.from_numpy(SOUND)
    expected = getattr(torchaudio.transforms, name)(**arguments)(sound)
    step = pickle.loads(pickle.dumps(getattr(T, name)(**arguments)))
    torch.testing.assert_close(step(sound), expected, rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("TimeMasking", (6,)), ("TimeMasking", (99, False, 0.35)), ("FrequencyMasking", (4,))],
)
def test_masks_are_drawn_as_in_torchaudio(name, arguments):
    torch.manual_seed(0)
    ones = torch.ones(7, 10)
    steps = (getattr(module, name)(*arguments) for module in (T, torchaudio.transforms))
    ours, theirs = (torch.stack([step(ones) for _ in range(3000)]) for step in steps)
    assert ours.unique(dim=0).equal(theirs.unique(dim=0))
    torch.testing.assert_close(ours.mean(0), theirs.mean(0), atol=0.05, rtol=0)


def test_channels_share_a_mask_unless_told_not_to():
    ones = np.ones((20, 8, 30), "f4")
    assert len(np.unique(T.TimeMasking(20)(ones, seed=0), axis=0)) == 1
    assert len(np.unique(T.TimeMasking(20, iid_masks=True)(ones, seed=0), axis=0)) > 10


def test_a_loader_runs_the_steps_and_the_callables_between_them(tmp_path):
    path, mel = write_sound(tmp_path / "a.wav"), T.MelSpectrogram(n_mels=40)
    expected = T.AmplitudeToDB()(mel(load(path)) + 1)
    steps = mel | (lambda energy: energy.add(1)) | T.AmplitudeToDB()
    [found] = Loader([path], fields=Audio("audio", 16000), transform=steps)
    assert_equal(found[0].numpy(), expected)
    assert_equal(load(path, 16000, transform=mel), mel(load(path)))


@pytest.mark.parametrize(
    ("rate", "transform", "message"),
    [
        (None, T.MelSpectrogram(n_mels=40), r"rate of each file.*rate=16000"),
        (16000, T.Resample(16000, 8000) | T.MelSpectrogram(n_mels=40), "at 8000 Hz"),
        (16000, T.CenterCrop(4), "takes images"),
    ],
)
def test_steps_that_do_not_fit_the_sound_are_refused(tmp_path, rate, transform, message):
    with pytest.raises(ValueError, match=message):
        load(write_sound(tmp_path / "a.wav"), rate, transform=transform)


def test_images_take_no_steps_for_sounds():
    with pytest.raises(ValueError, match="takes sounds"):
        Loader(Arrays(x=np.zeros((1, 8, 8, 3), "u1")), transform=T.AmplitudeToDB())
