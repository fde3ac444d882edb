"""Attributes that govern a torchvision dataset, and that the built-in sources never read."""

_PASS_TRANSFORM = "pass transform= to Loader, or set loader.transform"
_CHOOSE_SAMPLES = "choose samples with source.subset(indices), or ImageFiles(paths, labels)"
_PASS_LABELS = "pass the labels as in ImageFiles(paths, labels) or Arrays(y=labels)"

# Setting one of these is refused, with this advice.
INSTEAD_OF_SETTING = {
    "transform": _PASS_TRANSFORM,
    "transforms": _PASS_TRANSFORM,
    "target_transform": "pass transform={field: callable} or sample_transform= to Loader",
    "samples": _CHOOSE_SAMPLES,
    "imgs": _CHOOSE_SAMPLES,
    "paths": _CHOOSE_SAMPLES,
    "data": _CHOOSE_SAMPLES,
    "indices": _CHOOSE_SAMPLES,
    "targets": _PASS_LABELS,
    "labels": _PASS_LABELS,
    "loader": "say how to decode with fields=[Image(name, mode=...), ...]",
    "fields": "pass fields= to Loader",
}
