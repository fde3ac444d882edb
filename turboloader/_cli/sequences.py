"""Knows the layouts of robot episodes, and proposes `Steps` for them."""

import io
from typing import Any, NamedTuple

import turboloader
from turboloader._cli.summary import DatasetSummary
from turboloader._fields.array import Array
from turboloader._fields.image import infer_layout
from turboloader._fields.pillow import is_image
from turboloader._sources.combine.steps import Steps

_EPISODE_ENDS = "meta/episode_ends"
# For robomimic, diffusion_policy, RLDS and LeRobot, these are the field that shows the layout, that
# of the actions, and the start of the observations' names.
_LAYOUTS = (
    ("actions", "actions", "obs/"),
    (_EPISODE_ENDS, "data/action", "data/"),
    ("steps/is_first", "steps/action", "steps/observation"),
    ("episode_index", "action", "observation."),
)


class Proposal(NamedTuple):
    steps: Steps
    fields: dict[str, str]  # These are in Python, as are the next two.
    options: list[str]
    arguments: list[str]

    def code(self, path: Any) -> str:
        kind = type(self.steps._source).__name__
        used = {each.partition("(")[0] for each in self.fields.values() if each.endswith(")")}
        source = f"{kind}({', '.join([repr(path), *self.options])})"
        lines = [
            f"from turboloader import {', '.join(sorted({*used, kind, 'Loader', 'Steps'}))}",
            "fields = {",
            *(f"    {key!r}: {value}," for key, value in self.fields.items()),
            "}",
            f"steps = Steps({', '.join([source, *self.arguments])}, fields=fields)",
            "loader = Loader(steps, batch_size=64, shuffle=True)",
        ]
        return "\n".join(lines)


def propose(path: Any, dataset: DatasetSummary, margin: list[int] | None) -> Proposal | None:
    """Returns None unless the dataset is in one of those layouts."""
    names, options = [field.name for field in dataset.all_fields], dataset.options
    for sign, action, observation in _LAYOUTS:
        actions = [x for x in names if x == action or x.startswith(f"{action}/")]
        observations = [x for x in names if x.startswith(observation) and x not in actions]
        if sign in names and actions and observations:
            break
    else:
        return None
    if sign == "episode_index" and not isinstance(dataset.source, turboloader.LeRobot):
        return None
    episodes = _EPISODE_ENDS if sign == _EPISODE_ENDS else None
    source = turboloader.open(path, actions, **options)
    steps = Steps(source, episodes, margin or (0, 0), fields=[*observations, *actions])

    fields = {}
    for name in (*observations, *actions):
        column, at = steps._column(name), "range(16)" if name in actions else "[-1, 0]"
        is_pixels = len(column.shape or ()) == 3 and infer_layout(column.shape) is not None
        if column.kind == "bytes":
            is_pixels = is_image(io.BytesIO(steps._load(Array(name), 0)))
        kind = "Image" if is_pixels or steps._holds_images(name) else "Array"
        is_series = kind == "Image" or column.kind == "numbers"
        fields[name] = f"{kind}({name!r}, at={at}, pad='edge')" if is_series else repr(name)
    fields["is_pad"] = "Padding(range(16))"
    arguments = [repr(episodes)] * bool(episodes) + [f"margin={tuple(margin or ())}"] * bool(margin)
    return Proposal(steps, fields, [f"{key}={x!r}" for key, x in options.items()], arguments)
