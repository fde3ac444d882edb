"""Decides which field of a sample gets which transform, for both executors.

`transform=` is either one transform or a dict. One transform goes to the images, and whatever lies
on them follows with the same random draws. A dict gives each field that it names a transform with
draws of its own.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from turboloader._fields.base import BaseField, Geometry
from turboloader._fields.declarations import Fields
from turboloader._fields.output import SHARED_RNG_ID
from turboloader._util.seeds import derive
from turboloader.transforms import _alignment
from turboloader.transforms._base import Compose


class Route:
    """One transform, which is given either under a name in a dict or for the whole sample."""

    def __init__(self, transform: Callable[..., Any] | None, name: str | None = None) -> None:
        self.transform = transform
        self.name = name
        self.is_shared = name is None and transform is not None
        self.moves = _alignment.moves_of(transform)

    @property
    def rng_id(self) -> int:
        """The number that the core joins to a sample's key to get this transform's draws."""
        return SHARED_RNG_ID if self.name is None else derive(0, "field", self.name)

    def key(self, sample_key: int) -> int:
        """Returns the key of this transform's draws for a sample of a Python dataset."""
        return sample_key if self.name is None else derive(sample_key, "field", str(self.name))

    def plain_functions(self) -> list[Callable[[Any], Any]] | None:
        """Returns the callables that the transform consists of, or None if it has native steps."""
        steps = Compose([] if self.transform is None else [self.transform]).transforms
        functions = [step.lambd for step in steps if _alignment.is_plain_callable(step)]
        return functions if len(functions) == len(steps) else None

    def stays_aligned_with(self, other: "Route") -> bool:
        """Returns whether two fields still line up after transforms that share no draws."""
        return _alignment.stay_aligned(self.moves, other.moves)


class Router:
    """The routes of one `transform=` argument."""

    def __init__(self, transform: Callable[..., Any] | Mapping[str, Any] | None) -> None:
        self.shared: Route | None = None
        self.by_name: dict[str, Route] | None = None
        if isinstance(transform, Mapping):
            self.by_name = {name: Route(each, name) for name, each in transform.items()}
        elif transform is not None:
            self.shared = Route(transform)

    def route_fields(self, fields: Fields) -> list[Route]:
        """Returns a route for each field of a source. Its transform may be None."""
        if self.by_name is not None:
            routes = self._route_by_name(fields, self.by_name)
            _check_followers_aligned(fields, routes)
            return routes
        if self.shared is None:
            return [Route(None)] * len(fields.items)
        geometries = [field._geometry for field in fields.declared]
        if Geometry.LEADS not in geometries:  # The first field is then taken for the images.
            if fields.by_default and len(geometries) > 1:
                raise ValueError(
                    f"transform needs to know which field holds the images, of {fields.names}; "
                    "pass fields=[...] with that one first, or a dict of transforms by field"
                )
            first = fields.declared[0]
            geometries = [
                Geometry.LEADS if number == 0 or _is_at_other_times(field, first) else own
                for number, (field, own) in enumerate(zip(fields.declared, geometries, strict=True))
            ]
        return [Route(None) if each is Geometry.IGNORES else self.shared for each in geometries]

    def check_names(self, used: Collection[object], known: Callable[[], str]) -> None:
        """Refuses a name in the dict that no field answers to. `known` describes the fields."""
        if unused := [name for name in self.by_name or () if name not in used]:
            raise ValueError(f"transform names {unused[0]!r}, but {known()}")

    def _route_by_name(self, fields: Fields, by_name: Mapping[str, Route]) -> list[Route]:
        """Matches each field by its key in the batch first, and by its name in the source next."""
        aliases = [(key, x.name) for key, x in zip(fields.all_keys, fields.declared, strict=True)]
        chosen = [next((n for n in names if n and n in by_name), None) for names in aliases]
        known = ", ".join(repr(key or name) for key, name in aliases if key or name)
        self.check_names(chosen, lambda: f"the fields are {known}")
        return [by_name[name] if name else Route(None) for name in chosen]


def _check_followers_aligned(fields: Fields, routes: list[Route]) -> None:
    """Refuses a dict of transforms after which a mask would line up with none of the images."""
    images, followers = [], []
    for field, route in zip(fields.declared, routes, strict=True):
        annotates = field._geometry is Geometry.ANNOTATES
        if (annotates and route.transform is not None) or (fields.has_objects and route.moves):
            raise ValueError(
                "boxes, keypoints and their labels follow only one pipeline for the whole sample; "
                "give that as transform=, in place of a dict, and do the rest in sample_transform"
            )
        if field._geometry is Geometry.FOLLOWS:
            followers.append((field, route))
        elif field._geometry is Geometry.LEADS or route.moves:
            images.append(route)
    for field, route in followers:
        if images and not any(map(route.stays_aligned_with, images)):
            kind = type(field).__name__.lower()
            raise ValueError(
                f"the transforms in this dict move the images and the {kind} {field.name!r} "
                "differently, so they would no longer line up; give transform= one pipeline, "
                "which masks follow"
            )


def _is_at_other_times(field: BaseField, other: BaseField) -> bool:
    """Returns whether both read the same arrays at other offsets, as a forecast's target does."""
    names, offsets = (
        [[getattr(part, key, None) for part in each._parts] for each in (field, other)]
        for key in ("name", "at")
    )
    return names[0] == names[1] and offsets[0] != offsets[1]
