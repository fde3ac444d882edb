"""Finds each image's mask."""

import collections
import errno
import functools
import os
import re
import unicodedata
from collections.abc import Callable

from turboloader._io import filesystem
from turboloader._io.paths import Paths, expand, is_path
from turboloader._sources.images.scan import images_under
from turboloader._util.errors import listed, printable
from turboloader._util.urls import plain

# At either end of a name, these words say only which part of a sample the file is.
_ROLES = "images?|img|rgb|sat|masks?|seg|segmentation|labels?|gt|anno|annotations?"
_ROLE = re.compile(rf"^(?:{_ROLES})[-_. ]|[-_. ](?:{_ROLES})$", re.IGNORECASE)


def files_in(paths: Paths) -> list[str]:
    """Expands paths. If one string names folders, it stands for the images in them."""
    names = expand(paths)
    if not (is_path(paths) and filesystem.isdir(names[0])):
        return names
    return [name for folder in names for name in images_under(folder)]


def _backwards(path: str, is_exact: bool = True) -> tuple[str, ...]:
    """Returns the name without its suffix, and then the names of the folders above it.

    macOS decomposes accented letters in names, so all are compared in their composed form.
    """
    composed = unicodedata.normalize("NFC", os.path.splitext(os.path.abspath(path))[0])
    name, *folders = reversed(composed.split(os.sep))
    return name if is_exact else _ROLE.sub("", name), *folders


def pair_masks(images: list[str], given: Paths, by_name: bool) -> list[str]:
    """Returns each image's mask.

    A list of masks is paired by position. Otherwise the file names decide, and where a name is used
    more than once, the names of the folders above it do.
    """
    masks = files_in(given)
    if not by_name:
        if len(masks) != len(images):
            raise ValueError(f"expected a mask for each of {len(images)} paths, found {len(masks)}")
        return masks

    # Beside its image, as in a.jpg and a.png, a mask is the one that is not the image itself.
    own = set(map(os.path.abspath, images))
    others = [mask for mask in masks if os.path.abspath(mask) not in own]
    has_own_names = not {_backwards(x)[0] for x in images}.isdisjoint(
        _backwards(x)[0] for x in others
    )
    backwards = functools.partial(_backwards, is_exact=has_own_names)
    found: dict[str, str] = {}
    left, depth = list(dict.fromkeys(images)), 1
    while left:
        rivals = collections.Counter(backwards(image)[:depth] for image in left)
        named = collections.defaultdict(list)
        for mask in others:
            named[backwards(mask)[:depth]].append(mask)
        for image in left:
            name = backwards(image)[:depth]
            if len(candidates := named[name]) == 1 and rivals[name] == 1:
                found[image] = candidates[0]
            elif not candidates or len(name) < depth:
                raise _no_mask(image, others, backwards)
        left, depth = [image for image in left if image not in found], depth + 1
    return [found[image] for image in images]


def _no_mask(
    image: str, masks: list[str], backwards: Callable[[str], tuple[str, ...]]
) -> Exception:
    name = backwards(image)[0]
    advice = "to pair by position, give masks= a list"
    if alike := [mask for mask in masks if backwards(mask)[0] == name]:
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
