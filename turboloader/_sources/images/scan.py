"""Finds the images and classes in a folder, in torchvision's order."""

import errno
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from turboloader._fields import pillow
from turboloader._io.paths import is_hidden_file, is_hidden_folder
from turboloader._sources import formats, splits
from turboloader._sources.images.folders import ArchivedFolder, Folder
from turboloader._util.errors import listed, warn
from turboloader._util.urls import plain

# These hold maps of numbers, such as depth. They are samples only where there are no other images.
_MAP_SUFFIXES = (".pfm", ".fits")

NameTest: TypeAlias = Callable[[str], bool]


class FolderListing(NamedTuple):
    """The images of a folder, as NUL-ended paths below it, and how many each class has."""

    names: bytes
    classes: list[str]
    counts: list[int]
    media: int = 0  # So many videos and sounds were passed over.


class _Scanner:
    """Lists images. To save memory, only the current folder's files are Python objects."""

    def __init__(self, root: Folder, takes_maps: bool, takes: NameTest | None = None) -> None:
        self._root = root
        self._takes_maps = takes_maps
        self._takes = takes
        self.saw_maps = False
        self.media = 0
        root.prepare()

    @functools.cached_property
    def _rare_suffixes(self) -> set[str]:
        return pillow.suffixes()

    def is_image(self, folder: str, own_name: str) -> bool:
        if self._takes is not None:
            return self._takes(own_name)
        name = own_name.lower()
        if is_hidden_file(name):
            return False
        if name.endswith(pillow.COMMON_SUFFIXES):
            return True
        if name.endswith(_MAP_SUFFIXES):
            self.saw_maps = True
            return self._takes_maps
        if suffix := os.path.splitext(name)[1]:
            self.media += any(each.matches_suffix(name) for each in formats.MEDIA)
            return suffix in self._rare_suffixes
        return not name.startswith(".") and self._root.holds_image(os.path.join(folder, own_name))

    def read(self, folder: str) -> tuple[bytes, list[str]]:
        """Returns a folder's own images, as NUL-ended paths below the root, and its subfolders."""
        images, folders = [], []
        for name, is_folder in self._root.entries(folder):
            if is_folder:
                folders.append(name)
            elif self.is_image(folder, name):
                images.append(name)
        if not images:
            return b"", sorted(folders)
        images.sort()
        prefix = os.path.join(folder, "")
        names = f"\0{prefix}".join(images)
        del images
        return os.fsencode(f"{prefix}{names}\0"), sorted(folders)

    def walk(self, folder: str, above: set[object]) -> Iterator[tuple[str, bytes]]:
        """Yields each folder with its images. It follows links, except into a folder `above`."""
        identity = self._root.identity(folder)
        if identity in above:
            return
        names, folders = self.read(folder)
        yield folder, names
        for name in folders:
            if not is_hidden_folder(name):
                yield from self.walk(os.path.join(folder, name), above | {identity})


def images_under(root: str, takes_maps: bool = False) -> list[str]:
    """Returns the images at any depth, without taking the folders for classes."""
    scanner = _Scanner(Folder(root), takes_maps)
    names = b"".join(names for _, names in sorted(scanner.walk("", set())))
    if not names and scanner.saw_maps:
        return images_under(root, takes_maps=True)
    if not names:
        raise FileNotFoundError(errno.ENOENT, "Expected images, found none in", plain(root))
    return [os.path.join(root, name) for name in os.fsdecode(names).split("\0")[:-1]]


def files_under(root: str, takes: NameTest) -> list[str]:
    """Returns the files at any depth whose names pass the test."""
    found = sorted(_Scanner(Folder(root), False, takes).walk("", set()))
    names = os.fsdecode(b"".join(names for _, names in found)).split("\0")[:-1]
    return [os.path.join(root, name) for name in names]


def enter_wrappers(
    archive: ArchivedFolder, classes: Sequence[str], takes: NameTest | None, is_top: bool
) -> None:
    """An archive is usually made of one folder, which is then no class, and may be nested."""
    scanner = _Scanner(archive, False, takes)

    def visible(folder: str) -> list[str]:
        return [
            x for x, is_folder in archive.entries(folder) if is_folder and not is_hidden_folder(x)
        ]

    for depth in itertools.count(0 if is_top else 1):
        if len(folders := visible("")) != 1 or folders[0] in classes or scanner.read("")[0]:
            return
        if depth and not visible(folders[0]):
            return
        archive.enter(folders[0])


def scan_folder(top: Folder, takes: NameTest | None, takes_maps: bool = False) -> FolderListing:
    """Lists the images, or else the files whose names pass the test."""
    root, scanner = top.path, _Scanner(top, takes_maps, takes)
    loose, folders = scanner.read("")
    classes = [name for name in folders if not is_hidden_folder(name)]
    splits.refuse_split_classes(root, [name for name in classes if not name.endswith(".zarr")])
    above = {top.identity("")}
    by_class = [b"".join(n for _, n in sorted(scanner.walk(name, above))) for name in classes]
    counts = [names.count(0) for names in by_class]

    if not any(counts):
        if not loose and scanner.saw_maps:
            return scan_folder(top, takes, takes_maps=True)
        if not loose:
            raise FileNotFoundError(
                errno.ENOENT,
                "Expected images or class folders of images, found none in",
                plain(root),
            )
        return FolderListing(loose, [], [], scanner.media)

    if loose.count(0) > sum(counts):
        raise ValueError(
            f"{plain(root)} holds {loose.count(0)} images of its own, and only {sum(counts)} in "
            f"folders such as {classes[0]!r}; pass a glob, such as '*.jpg' in that folder, for the "
            "former, or move them away to load the folders as classes"
        )
    if loose:
        warn(
            f"{loose.count(0)} image(s) directly in {root} belong to no class and are left out; "
            "move them into a class folder, or load them with ImageFiles"
        )
    if empty := [name for name, count in zip(classes, counts, strict=True) if not count]:
        lacking = "images" if takes is None else "such files"
        warn(f"class folders without {lacking} keep their numbers, in {root}: {listed(empty, 5)}")
    shifting = [name for name in folders if is_hidden_folder(name) and name < classes[-1]]
    if shifting and not isinstance(top, ArchivedFolder):  # torchvision reads no archive.
        warn(
            f"class numbers differ from torchvision's, which would count {listed(shifting, 5)} in "
            f"{root} as a class; mind this with weights that were trained through torchvision"
        )
    return FolderListing(b"".join(by_class), classes, counts, scanner.media)
