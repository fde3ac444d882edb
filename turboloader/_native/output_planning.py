"""Turns a source's fields and their transforms into the outputs of a batch."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from turboloader import _core
from turboloader._batch.options import TransformArgument
from turboloader._batch.routing import Route, Router
from turboloader._fields.base import Geometry, PixelReader
from turboloader._fields.image_spec import ImageSpec, MaskSpec
from turboloader._fields.output import FieldOutput, flat
from turboloader._native.outputs import ImageOutput, PillowOutput
from turboloader._sources.base import Source
from turboloader.transforms import _torchvision
from turboloader.transforms._adapters import Adapter, Pillow, Torchvision
from turboloader.transforms._base import Compose, has_callables
from turboloader.transforms._containers import split_views
from turboloader.transforms._run.compiled_pipeline import (
    CompiledPipeline,
    ImagePipeline,
    MaskPipeline,
)
from turboloader.transforms._torchvision_classes import is_torchvision


def plan_outputs(
    source: Source, transform: TransformArgument, output: str, has_gpu: bool
) -> list[FieldOutput]:
    """Returns the output of each field, or a tuple of outputs where a field has views."""
    fields, router = source._fields.declared, Router(transform)
    routes = router.route_fields(source._fields)
    follows = [field._geometry is Geometry.FOLLOWS for field in fields]
    batch = _Batch(output, has_gpu, is_aligned=router.shared is not None and any(follows))
    outputs = {
        n: fields[n]._reader(source._column).output(_NativeTransform(routes[n], batch))
        for n in sorted(range(len(fields)), key=follows.__getitem__)  # Images come before masks.
    }
    return [outputs[n] for n in range(len(fields))]


def _begins_with_pillow(pipeline: Compose) -> bool:
    return any(isinstance(step, Pillow) for step in pipeline.transforms[:1])


@dataclass
class _Batch:
    """What the outputs of one batch have in common."""

    output: str
    has_gpu: bool
    is_aligned: bool  # Some field follows the images, so their sizes must agree.
    first_image: ImageSpec | None = None


class _NativeTransform:
    """Compiles one field's transform for the core. It implements `FieldTransform`."""

    def __init__(self, route: Route, batch: _Batch) -> None:
        self._route = route
        self._batch = batch

    @property
    def functions(self) -> Sequence[Callable[[Any], Any]] | None:
        needs_images = self._route.is_shared or is_torchvision(self._route.transform)
        return None if needs_images else self._route.plain_functions()

    def apply_to_images(self, pixels: PixelReader, spec: ImageSpec) -> FieldOutput:
        batch = self._batch
        batch.first_image = batch.first_image or spec
        pipeline, unknown_step = self._translate(spec, must_be_native=batch.is_aligned)
        compile_view = functools.partial(
            ImagePipeline, spec=spec, output=batch.output, keeps_size=batch.is_aligned
        )
        output: FieldOutput
        if pixels.is_encoded and _begins_with_pillow(pipeline) and not split_views(pipeline):
            output = PillowOutput(pixels, self._route.rng_id, compile_view(pipeline))
        else:
            output = self._outputs(pixels, pipeline, compile_view)
        first = flat([output])[0]
        first.unknown_step = unknown_step
        first.needs_process = any(isinstance(leaf, Adapter) for leaf in pipeline._leaves())
        return output

    def apply_to_masks(self, pixels: PixelReader, spec: MaskSpec) -> FieldOutput:
        # What a torchvision step does depends on the image, so a mask reads it as its image does.
        image = self._batch.first_image or ImageSpec(dtype="uint8")
        pipeline, _ = self._translate(image, must_be_native=True)
        if not self._route.is_shared and has_callables(pipeline):
            raise ValueError(
                f"masks skip callables, so those in transform[{pixels.name!r}] would never run; "
                "use sample_transform or batch_transform"
            )
        return self._outputs(pixels, pipeline, lambda view: MaskPipeline(view, spec))

    def _translate(self, image: ImageSpec, must_be_native: bool) -> tuple[Compose, str | None]:
        """Returns our steps, and any torchvision step that keeps the whole transform in Python."""
        transform = self._route.transform
        if transform is None or not is_torchvision(transform):
            return Compose([] if transform is None else [transform]), None
        kind = (
            _torchvision.ImageKind.PIL if image.dtype == "uint8" else _torchvision.ImageKind.OTHER
        )
        try:
            return Compose(_torchvision.translate(transform, kind)[0]), None
        except _torchvision.Unknown as step:
            if must_be_native:
                raise ValueError(
                    f"a mask can follow only native steps, and none is exactly {step}; use the "
                    "steps of turboloader.transforms, or sample_transform, which gets both the "
                    "image and the mask"
                ) from None
            return Compose([Torchvision(transform)]), str(step)

    def _outputs(
        self,
        pixels: PixelReader,
        pipeline: Compose,
        compile_view: Callable[[Compose], CompiledPipeline],
    ) -> FieldOutput:
        """The first view's output decodes the sample, and the others take their views from it."""
        views = split_views(pipeline)
        first, *later = compiled = list(map(compile_view, views or [pipeline]))
        decode = functools.partial(pixels.core_field, [each.head for each in compiled])
        make = functools.partial(ImageOutput, pixels.name, self._route.rng_id, self._batch.has_gpu)
        outputs = (
            make(first, decode, self._batch.is_aligned),
            *(make(each, lambda _: _core.NextViewField(), False) for each in later),
        )
        if pixels.is_encoded:
            gpu_decodes = pixels.gpu_can_decode and all(each.is_all_on_gpu for each in outputs)
            for each in outputs:
                each.decoder = "gpu" if gpu_decodes else "cpu"
        return outputs if views else outputs[0]
