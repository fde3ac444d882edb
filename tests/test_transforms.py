"""Transforms give torchvision's results."""

import functools
import pickle

import numpy as np
import PIL.Image
import pytest
import torch
from helpers import MEAN, STD, TRAIN, assert_same, chw, picture, run_python
from hypothesis import given
from hypothesis import strategies as st
from torchvision import transforms as v1
from torchvision.transforms import v2

import turboloader
from turboloader import Loader
from turboloader import transforms as T

sizes = st.tuples(st.integers(1, 70), st.integers(1, 70))
PAD_MODES = ["constant", "edge", "reflect", "symmetric"]


def noise(size, mode="RGB"):
    shape = (size[1], size[0], len(mode))
    return PIL.Image.frombytes(mode, size, np.random.default_rng(size).bytes(np.prod(shape)))


@given(source=st.tuples(st.integers(1, 300), st.integers(1, 300)), size=sizes)
def test_nearest_is_exactly_pillows(source, size):
    image = noise(source)
    expected = chw(v2.Resize(size, v2.InterpolationMode.NEAREST)(image))
    assert np.array_equal(T.Resize(size, v2.InterpolationMode.NEAREST)(image), expected)


@pytest.mark.parametrize(
    "arguments",
    [{"size": 33}, {"size": [33]}, {"size": 30, "max_size": 41}, {"size": None, "max_size": 50}],
)
@given(source=st.tuples(st.integers(10, 200), st.integers(10, 200)))
def test_resize_picks_torchvisions_size(arguments, source):
    image = noise(source, "L")
    assert T.Resize(**arguments)(image).shape == chw(v2.Resize(**arguments)(image)).shape


def test_transparent_pixels_do_not_bleed_as_in_pillow():
    pixels = np.zeros((20, 20, 4), np.uint8)
    pixels[:, :9], pixels[:, 9:] = (200, 0, 0, 255), (0, 255, 0, 0)
    image = PIL.Image.fromarray(pixels)
    assert_same(T.Resize(7)(image), chw(v2.Resize(7)(image)))
    assert not T.Resize(7)(image)[1].any()
    assert T.Resize(7)(pixels)[1].any()  # An array's fourth channel is just a band.


@given(source=sizes, size=sizes, mode=st.sampled_from(["L", "RGB", "RGBA"]))
def test_centre_crops_and_flips_are_exact(source, size, mode):
    image = noise(source, mode)
    for name, argument in [
        ("CenterCrop", size),
        ("RandomHorizontalFlip", 1),
        ("RandomVerticalFlip", 1),
    ]:
        expected = chw(getattr(v2, name)(argument)(image))
        assert np.array_equal(getattr(T, name)(argument)(image), expected)


@pytest.mark.parametrize("mode", PAD_MODES)
@pytest.mark.parametrize("padding", [3, [2], (1, 4), (0, 2, 45, 30), (-2, 3, 4, -1)])
@pytest.mark.parametrize("fill", [0, 7, (1, 2, 3)])
def test_padding_is_exact(mode, padding, fill):
    image = noise((13, 9))
    expected = chw(v2.Pad(padding, fill, mode)(image))
    assert np.array_equal(T.Pad(padding, fill, mode)(image), expected)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_normalised_values_are_torchvisions(tmp_path, dtype, channels_last):
    image = noise((67, 45))
    image.save(tmp_path / "a.png")
    convert = T.ToTensor(dtype, channels_last)
    unit = v1.ToTensor()(image)
    for pipeline, expected in [
        (convert, unit),
        (convert | T.Normalize(MEAN, STD), v1.Normalize(MEAN, STD)(unit)),
    ]:
        [batch] = Loader([tmp_path / "a.png"] * 2, 2, transform=pipeline)
        assert batch.dtype == dtype
        assert torch.equal(batch[1], expected.to(dtype))
        layout = torch.channels_last if channels_last else torch.contiguous_format
        assert batch.is_contiguous(memory_format=layout)


def test_normalize_implies_to_tensor_which_only_casts_other_types():
    image = noise((9, 7))
    assert_same(T.Normalize(0.5, 2)(image), (T.ToTensor() | T.Normalize([0.5], [2]))(image))
    deep = np.array([[0, 300], [40000, 65535]], np.uint16)
    assert_same(T.ToTensor()(deep), deep[None].astype(np.float32))


@pytest.mark.parametrize("mode", PAD_MODES)
def test_geometry_after_to_tensor_works_on_floats(mode):
    def steps(module):
        flip = module.RandomHorizontalFlip(1)
        normalize = module.Normalize(MEAN, STD)
        return module.Compose(
            [normalize, flip, module.Resize(20), module.Pad(3, 1, mode), normalize]
        )

    tensor = v1.ToTensor()(picture((50, 41)))
    torch.testing.assert_close(steps(T)(tensor), steps(v2)(tensor), atol=2e-4, rtol=0)


steps = st.one_of(
    st.builds(T.Resize, sizes, st.sampled_from(T.InterpolationMode)),
    st.builds(T.RandomResizedCrop, sizes),
    st.builds(T.RandomCrop, sizes, st.integers(0, 4), st.just(True)),
    st.builds(T.CenterCrop, sizes),
    st.builds(T.Pad, st.integers(0, 9), st.just(5), st.sampled_from(PAD_MODES)),
    st.sampled_from([T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.ToTensor()]),
    st.just(T.Normalize(MEAN, STD)),
)


@given(source=sizes, steps=st.lists(steps, max_size=5), seed=st.integers(0, 99))
def test_fusion_never_changes_a_bit(source, steps, seed):
    unfused = T.Compose([step | (lambda image: image) for step in steps])
    assert_same(T.Compose(steps)(noise(source), seed), unfused(noise(source), seed))


def test_the_scalar_kernels_give_the_same_batches(folder):
    script = """
        import hashlib, sys, turboloader
        from turboloader import transforms as T
        pipeline = T.RandomResizedCrop(57, interpolation="bicubic") | T.Normalize(0.4, 0.3)
        loader = turboloader.Loader(sys.argv[1], 21, transform=pipeline, seed=1, output="numpy")
        print(turboloader.build_info()["simd"], hashlib.sha1(next(iter(loader))[0]).hexdigest())
    """
    name, digest = run_python(script, folder).split()
    assert name == turboloader.build_info()["simd"]
    assert run_python(script, folder, env={"TURBOLOADER_SIMD": "scalar"}).split() == [
        "scalar",
        digest,
    ]


@pytest.mark.slow
def test_a_network_sees_the_same_photos_through_both_pipelines(photos):
    timm = pytest.importorskip("timm")
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    theirs = v1.Compose(
        [v1.Resize(256), v1.CenterCrop(224), v1.ToTensor(), v1.Normalize(MEAN, STD)]
    )
    ours = T.Resize(256) | T.CenterCrop(224) | T.ToTensor() | T.Normalize(MEAN, STD)
    same, classes = 0, set()
    with torch.inference_mode():
        for images, paths in Loader(photos, 25, fields=["image", "path"], transform=ours):
            expected = torch.stack([theirs(PIL.Image.open(path).convert("RGB")) for path in paths])
            top = model(images).argmax(1)
            same += int((top == model(expected).argmax(1)).sum())
            classes |= set(top.tolist())
    assert same >= 0.99 * len(photos)
    assert len(classes) > len(photos) / 2


def test_calling_a_pipeline_takes_pil_arrays_and_tensors():
    image = picture()
    expected = TRAIN(image, seed=3)
    assert expected.shape == (3, 32, 32)
    assert_same(TRAIN(np.asarray(image), seed=3), expected)
    assert_same(TRAIN(v2.functional.pil_to_tensor(image), seed=3), torch.from_numpy(expected))
    assert not np.array_equal(TRAIN(image, seed=4), expected)
    assert not np.array_equal(TRAIN(image), TRAIN(image))
    assert T.Resize((4, 5))(np.zeros((9, 9), np.uint8)).shape == (1, 4, 5)
    with pytest.raises(TypeError, match="expected a PIL image"):
        TRAIN("a.jpg")
    with pytest.raises(ValueError, match="pad_if_needed"):
        T.RandomCrop(99)(image)


def test_pipelines_are_immutable_print_readably_and_pickle():
    pipeline = T.Resize([8, 9], T.InterpolationMode.BICUBIC) | np.flipud | T.ToTensor(torch.float16)
    assert repr(pipeline) == (
        "Resize((8, 9), interpolation='bicubic') | Lambda(flipud) | ToTensor(dtype='float16')"
    )
    assert pickle.loads(pickle.dumps(pipeline)) == pipeline
    assert T.Compose([T.Compose(pipeline.transforms[:2]), pipeline.transforms[2]]) == pipeline
    assert len((np.flipud | pipeline).transforms) == len(pipeline.transforms) + 1
    with pytest.raises(AttributeError):
        pipeline.transforms[0].size = 3


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: T.Resize(0), ValueError, "at least 1"),
        (lambda: T.Resize(2.5), TypeError, "integer"),
        (lambda: T.Resize((1, 2, 3)), ValueError, "1 or 2"),
        (lambda: T.Resize(None), ValueError, "needs a size"),
        (lambda: T.Resize(9, max_size=9), ValueError, "max_size"),
        (lambda: T.Resize(9, "sinc"), ValueError, "bilinear"),
        (lambda: T.RandomResizedCrop(9, scale=(1, 0.5)), ValueError, "in order"),
        (lambda: T.RandomResizedCrop(9, ratio=(0, 1)), ValueError, "positive"),
        (lambda: T.RandomHorizontalFlip(2), ValueError, "between 0 and 1"),
        (lambda: T.Pad((1, 2, 3)), ValueError, "padding"),
        (lambda: T.Pad(1, padding_mode="wrap"), ValueError, "reflect"),
        (lambda: T.Normalize(0, 0), ValueError, "zero"),
        (lambda: T.Normalize(float("nan"), 1), ValueError, "finite"),
        (lambda: T.Normalize((0, 0), (1, 1, 1)), ValueError, "2 values"),
        (lambda: T.ToTensor("int8"), ValueError, "float32"),
        (lambda: T.Resize(9) | T.ToTensor, TypeError, r"write ToTensor\(\.\.\.\)"),
        (lambda: T.Resize(9) | 3, TypeError, "callable"),
    ],
)
def test_bad_arguments_are_refused_at_construction(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize("antialias", [False, None])
def test_resizing_without_antialiasing_is_refused(antialias):
    for step in (T.Resize, T.RandomResizedCrop, functools.partial(T.RandomResize, 5)):
        with pytest.raises(ValueError, match="always antialiased"):
            step(9, antialias=antialias)
        assert step(9, interpolation="nearest", antialias=antialias).antialias is antialias
