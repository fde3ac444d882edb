"""`turboloader preview` draws a picture of what a transform does to a dataset."""

import argparse
import errno
import os
from typing import Any

from turboloader import Audio, ImageFiles, Loader
from turboloader._cli import expression, options
from turboloader._cli.summary import summarise
from turboloader._fields.declarations import Field, name_of
from turboloader._fields.image import Image, infer_layout
from turboloader._fields.mask import Mask
from turboloader._sources.annotated.base import AnnotatedImages
from turboloader._sources.base import Source
from turboloader._util.errors import printable

_DEFAULT_TRANSFORM = "RandomResizedCrop(224) | RandomHorizontalFlip()"
_FOR_SOUNDS = "MelSpectrogram(n_mels=80) | AmplitudeToDB(top_db=80)"
_DRAWN = ("image", "boxes", "labels", "masks", "keypoints", "captions", "path")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", default="grid.png", metavar="FILE", help="default: %(default)s")
    add(
        "-t",
        "--transform",
        metavar="PIPELINE",
        help=f"default: {_DEFAULT_TRANSFORM}; for sounds, {_FOR_SOUNDS}",
    )
    add("--batch-transform", metavar="PIPELINE", help="such as 'CutMix(num_classes=10)'")
    add("--masks", metavar="PATH", help="a folder or glob of masks, or the field that holds them")
    add("-n", "--count", type=int, default=16, help="samples to show; default: %(default)s")
    add("--seed", type=int, default=0, help="default: %(default)s")
    options.add_dataset(parser)
    parser.set_defaults(run=_run)


def _source(path: Any, arguments: argparse.Namespace) -> Source:
    masks, names = arguments.masks, arguments.fields
    if masks is not None and (os.path.exists(masks) or "*" in masks):
        return ImageFiles(path, masks=masks, fields=names or ["image", "mask", "path"])
    if (
        masks is not None
        and summarise(path, None, options.of(arguments)).source._format == "images"
    ):
        raise FileNotFoundError(errno.ENOENT, "No masks are at", masks)
    dataset = summarise(path, [*names, masks] if names and masks else names, options.of(arguments))
    if isinstance(dataset.source, AnnotatedImages):
        drawn = [x.name for x in dataset.chosen if names or x.name in _DRAWN]
        return dataset.source._with_fields(drawn)
    if dataset.chosen[0].media:
        return dataset.source
    others = [field for field in dataset.chosen if field.name != masks]
    images = [x for x in others if x.is_image] or [
        x for x in others if x.column.kind == "numbers" and len(x.column.shape or ()) in (2, 3)
    ][:1]
    if not images:
        raise ValueError(f"none of the fields holds images: {dataset.source._fields.names}")
    fields: list[Field] = [
        Image(x.name, layout=None if x.is_image else infer_layout(x.column.shape) or "HWC")
        for x in images
    ]
    fields += [] if masks is None else [Mask(masks)]
    taken = set(map(name_of, fields))
    fields += [
        x.declaration for x in others if x.name not in taken and len(x.column.shape or ()) < 2
    ]
    if dataset.source._format == "images" and len(fields) == 1:
        fields.append("path")
    return dataset.source._with_fields(fields)


def _run(arguments: argparse.Namespace) -> None:
    transform = arguments.transform and expression.parse("--transform", arguments.transform)
    mixing = arguments.batch_transform and expression.parse(
        "--batch-transform", arguments.batch_transform
    )
    source = _source(options.path_of(arguments), arguments)
    is_sound = isinstance(source._fields.declared[0], Audio)
    default = _FOR_SOUNDS if is_sound else _DEFAULT_TRANSFORM
    transform = transform or expression.parse("--transform", default)
    loader = Loader(
        source, transform=transform, batch_transform=mixing, seed=arguments.seed, output="numpy"
    )
    loader.preview(arguments.output, count=arguments.count)
    print(f"wrote {printable(arguments.output)}: {transform!r}")
