"""Turns a source's fields and their transforms into the outputs of a batch."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from turboloader import _core
from turboloader._batch.options import TransformArgument
from turboloader._batch.routing import Route, Router
from turboloader._fields.array import Array
from turboloader._fields.audio import AudioReader
from turboloader._fields.base import PixelReader
from turboloader._fields.column import Column
from turboloader._fields.image_spec import ImageSpec, MaskSpec
from turboloader._fields.objects import ObjectReader
from turboloader._fields.output import DecodeOptions, FieldOutput, flat
from turboloader._native.numbers_output import NumbersOutput
from turboloader._native.object_output import ObjectOutput
from turboloader._native.outputs import ImageOutput, PillowOutput
from turboloader._native.sound_output import SoundOutput
from turboloader._sources.base import Source
from turboloader.transforms import _torchvision
from turboloader.transforms._adapters import Adapter, Pillow, Torchvision
from turboloader.transforms._base import Compose, Transform, has_callables
from turboloader.transforms._boxes import RandomIoUCrop
from turboloader.transforms._containers import split_views
from turboloader.transforms._mosaic import split_mosaic
from turboloader.transforms._run import objects
from turboloader.transforms._run.compiled_pipeline import (
    CompiledPipeline,
    ImagePipeline,
    MaskPipeline,
)
from turboloader.transforms._run.sound import SoundPipeline
from turboloader.transforms._torchvision_classes import is_torchvision
from turboloader.transforms._values import Normalize, ToTensor


def plan_outputs(
    source: Source, transform: TransformArgument, output: str, has_gpu: bool
) -> list[FieldOutput]:
    """Returns the output of each field, or a tuple of outputs where a field has views."""
    fields, router = source._fields, Router(transform)
    routes = router.route_fields(fields)
    follows = [field._geometry.follows for field in fields.declared]
    is_aligned = fields.has_objects or (router.shared is not None and any(follows))
    batch = _Batch(source, output, is_aligned)
    outputs = {}
    for n in sorted(range(len(follows)), key=follows.__getitem__):  # Images come first.
        reader = fields.declared[n]._reader(source._column)
        is_target = n >= len(follows) - len(fields.target_keys)
        outputs[n] = reader.output(_NativeTransform(routes[n], batch, has_gpu and not is_target))
        for each in flat([outputs[n]]):
            each.may_differ |= is_target
    return [outputs[n] for n in range(len(follows))]


def _begins_with_pillow(pipeline: Compose) -> bool:
    return any(isinstance(step, Pillow) for step in pipeline.transforms[:1])


@dataclass
class _Batch:
    """What the outputs of one batch have in common."""

    source: Source
    output: str
    is_aligned: bool  # Some field follows the images, so their sizes must agree.
    first_image: ImageSpec | None = None


class _NativeTransform:
    """Compiles one field's transform for the core. It implements `FieldTransform`."""

    def __init__(self, route: Route, batch: _Batch, has_gpu: bool) -> None:
        self._route = route
        self._batch = batch
        self._has_gpu = has_gpu

    @property
    def functions(self) -> Sequence[Callable[[Any], Any]] | None:
        needs_images = self._route.is_shared or is_torchvision(self._route.transform)
        return None if needs_images else self._route.plain_functions()

    @property
    def conversion(self) -> ImageSpec | None:
        transform = self._route.transform
        steps = Compose([transform]).transforms if isinstance(transform, Transform) else ()
        if not steps or not all(isinstance(step, ToTensor | Normalize) for step in steps):
            return None
        return Compose(steps)._image_spec(ImageSpec())

    def apply_to_numbers(self, field: Array, column: Column) -> FieldOutput:
        assert self.conversion is not None
        return NumbersOutput(field, column, self.conversion, self._batch.output)

    def apply_to_images(self, pixels: PixelReader, spec: ImageSpec) -> FieldOutput:
        batch = self._batch
        batch.first_image = batch.first_image or spec
        pipeline, unknown_step = self._translate(spec, must_be_native=batch.is_aligned)

        def compile_view(view: Compose, earlier: Compose) -> ImagePipeline:
            return ImagePipeline(view, earlier._image_spec(spec), batch.output, batch.is_aligned)

        output: FieldOutput
        is_one_image = not (pixels.has_frames or split_views(pipeline))
        if pixels.is_encoded and is_one_image and _begins_with_pillow(pipeline):
            objects.check_stands_alone(pipeline)
            output = PillowOutput(pixels, self._route.rng_id, compile_view(pipeline, Compose([])))
        else:
            output = self._outputs(pixels, pipeline, compile_view)
        first = flat([output])[0]
        first.unknown_step = unknown_step
        first.needs_process = any(isinstance(leaf, Adapter) for leaf in pipeline._leaves())
        return output

    def apply_to_masks(self, pixels: PixelReader, spec: MaskSpec) -> FieldOutput:
        pipeline = self._following_pipeline()
        if not self._route.is_shared and has_callables(pipeline):
            raise ValueError(
                f"masks skip callables, so those in transform[{pixels.name!r}] would never run; "
                "use sample_transform or batch_transform"
            )

        def compile_view(view: Compose, earlier: Compose) -> MaskPipeline:
            return MaskPipeline(view, MaskPipeline(earlier, spec).result)

        return self._outputs(pixels, pipeline, compile_view)

    def apply_to_sounds(self, reader: AudioReader) -> FieldOutput:
        pipeline = SoundPipeline(self._route.transform, self._batch.output)
        return SoundOutput(reader, self._route.rng_id, pipeline, self._batch.source)

    def apply_to_objects(self, reader: ObjectReader) -> FieldOutput:
        source, pipeline = self._batch.source, self._following_pipeline()
        if pipeline.transforms and not (self._batch.first_image or reader.has_image):
            raise ValueError(f"{reader.name!r} can follow a transform only if fields has an Image")
        if objects.changes_count(pipeline):
            source._fields.check_labels_are_named(source._column)
        views = split_views(pipeline)
        outputs = tuple(ObjectOutput(reader, view, len(source)) for view in views or [pipeline])
        return outputs if views else outputs[0]

    def _following_pipeline(self) -> Compose:
        """What a torchvision step does depends on the image, so others read it as that does."""
        image = self._batch.first_image or ImageSpec(dtype="uint8")
        return self._translate(image, must_be_native=True)[0]

    def _translate(self, image: ImageSpec, must_be_native: bool) -> tuple[Compose, str | None]:
        """Returns our steps, and any torchvision step that keeps the whole transform in Python."""
        transform, fields = self._route.transform, self._batch.source._fields
        steps: Sequence[Any] = [] if transform is None else [transform]
        is_bytes = image.dtype == "uint8"
        kind = _torchvision.ImageKind.PIL if is_bytes else _torchvision.ImageKind.OTHER
        try:
            if is_torchvision(transform):
                steps = _torchvision.translate(transform, kind)[0]
        except _torchvision.Unknown as step:
            if must_be_native:
                follower = "box or a point" if fields.has_objects else "mask"
                hint = "put it before ToImage(), or " if str(step).endswith("on tensors") else ""
                raise ValueError(
                    f"a {follower} can follow only native steps, and none is exactly {step}; "
                    f"{hint}use the steps of turboloader.transforms, or sample_transform, which "
                    "gets the whole sample"
                ) from None
            return Compose([Torchvision(steps[0])]), str(step)
        pipeline = Compose(steps)
        objects.check_has_boxes(pipeline, len(fields.boxes) if self._route.is_shared else 0)
        if fields.has_objects:
            objects.check_can_follow(pipeline)
        return pipeline, None

    def _outputs(
        self,
        pixels: PixelReader,
        pipeline: Compose,
        compile_view: Callable[[Compose, Compose], CompiledPipeline],
    ) -> FieldOutput:
        """The first view's output decodes the sample, and the others take their views from it.

        `compile_view` takes some steps, and the steps that the samples have been through before.
        """
        views, parts, nothing = split_views(pipeline), split_mosaic(pipeline), Compose([])
        if pixels.has_frames and (views or parts or objects.holds(pipeline, RandomIoUCrop)):
            raise ValueError(
                f"{pixels.name!r} has frames, which take no Views, Mosaic or RandomIoUCrop"
            )
        on_tiles = nothing if parts is None else parts.before | parts.mosaic
        rest = pipeline if parts is None else parts.after
        compiled = [compile_view(view, on_tiles) for view in views or [rest]]
        heads = [each.head for each in compiled]
        decode: Callable[[DecodeOptions], _core.Field] = functools.partial(pixels.core_field, heads)
        if parts is not None:
            tile = compile_view(on_tiles, nothing)
            if tile.needs_python:
                raise ValueError(f"only native steps can come before Mosaic, not {parts.before!r}")
            decode = self._with_others(pixels, pipeline, [tile.head], after=heads)
        elif objects.holds(pipeline, RandomIoUCrop):
            decode = self._with_others(pixels, pipeline, heads, after=[])

        make = functools.partial(ImageOutput, pixels, self._route.rng_id, self._has_gpu)
        outputs = (
            make(compiled[0], decode, self._batch.is_aligned),
            *(make(each, lambda _: _core.NextViewField(), False) for each in compiled[1:]),
        )
        gpu_decodes = pixels.gpu_can_decode and all(each.is_all_on_gpu for each in outputs)
        for each in outputs:
            each.may_differ |= self._batch.source._fields.has_objects
            each.steps_on_tiles = on_tiles.transforms
            if pixels.is_encoded:
                each.decoder = "gpu" if gpu_decodes and parts is None else "cpu"
        return outputs if views else outputs[0]

    def _with_others(
        self,
        pixels: PixelReader,
        pipeline: Compose,
        heads: list[_core.Pipeline],
        after: list[_core.Pipeline],
    ) -> Callable[[DecodeOptions], _core.Field]:
        """Returns what makes the core's field, where that needs boxes or other samples."""
        source = self._batch.source
        steps = objects.joint_steps(pipeline if after else Compose([]), len(source))
        boxes = None
        if objects.holds(pipeline, RandomIoUCrop):
            boxes = source._fields.boxes[0]._stored(source._column)
        joint = _core.JointPipeline(*steps, boxes, None, None)
        return lambda options: _core.JointPixelField(
            pixels.core_field(heads, options), joint, after
        )
