"""Finds each image's mask."""

import collections
import errno
import os

from turboloader import _files
from turboloader._errors import listed, printable
from turboloader._sources.paths import Paths, expand, is_path
from turboloader._sources.scan import images_under
from turboloader._urls import plain


def files_in(paths: Paths) -> list[str]:
    """As `expand`, with the images of the folders that one string names."""
    names = expand(paths)
    if not (is_path(paths) and _files.isdir(names[0])):
        return names
    return [name for folder in names for name in images_under(folder)]


def _backwards(path: str) -> tuple[str, ...]:
    """The name without its suffix, then its folder, then that one's."""
    return tuple(reversed(os.path.splitext(os.path.abspath(path))[0].split(os.sep)))


def pair_masks(images: list[str], given: Paths, by_name: bool) -> list[str]:
    """A list goes by position. Otherwise names decide, and where those repeat, their folders'."""
    masks = files_in(given)
    if not by_name:
        if len(masks) != len(images):
            raise ValueError(f"expected a mask for each of {len(images)} paths, found {len(masks)}")
        return masks

    # Beside its image, as in a.jpg and a.png, a mask is the one that is not the image itself.
    own = set(map(os.path.abspath, images))
    others = [mask for mask in masks if os.path.abspath(mask) not in own]
    found: dict[str, str] = {}
    left, depth = list(dict.fromkeys(images)), 1
    while left:
        rivals = collections.Counter(_backwards(image)[:depth] for image in left)
        named = collections.defaultdict(list)
        for mask in others:
            named[_backwards(mask)[:depth]].append(mask)
        for image in left:
            name = _backwards(image)[:depth]
            if len(candidates := named[name]) == 1 and rivals[name] == 1:
                found[image] = candidates[0]
            elif not candidates or len(name) < depth:
                raise _no_mask(image, others)
        left, depth = [image for image in left if image not in found], depth + 1
    return [found[image] for image in images]


def _no_mask(image: str, masks: list[str]) -> Exception:
    name = _backwards(image)[0]
    advice = "to pair by position, give masks= a list"
    if alike := [mask for mask in masks if _backwards(mask)[0] == name]:
        return ValueError(
            f"cannot tell whether the mask of {printable(image)} is among {listed(alike, 3)}, "
            f"since the name is used more than once; {advice}"
        )
    like = f", which have names like {printable(os.path.basename(masks[0]))}" if masks else ""
    return FileNotFoundError(
        errno.ENOENT,
        f"None of the {len(masks)} masks{like}, has this image's name ({advice})",
        plain(image),
    )
