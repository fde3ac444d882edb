"""Finds the images of a YOLO dataset, and the label file of each."""

import dataclasses
import errno
import functools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from turboloader._io import filesystem
from turboloader._io.paths import is_hidden_file
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources.images.scan import images_under
from turboloader._sources.splits import splits_in
from turboloader._util.errors import bad_file, listed
from turboloader._util.urls import plain

YAML_SUFFIXES = (".yaml", ".yml")
_CLASS_LISTS = ("classes.txt", "obj.names")


@dataclasses.dataclass
class Layout:
    images: list[str]
    classes: list[str] | None = None
    keypoint_shape: tuple[int, int] | None = None
    flip_order: tuple[int, ...] | None = None


def read_text(path: str) -> str:
    try:
        with filesystem.open(path) as file:
            return file.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise bad_file(plain(path), f"expected text in UTF-8: {error}") from None


def _child(folder: str, name: str) -> str | None:
    """Returns the path of a folder's entry with this name, in any letter case."""
    names = filesystem.listdir(folder) if filesystem.isdir(folder) else []
    found = name if name in names else next((x for x in names if x.lower() == name.lower()), None)
    return None if found is None else os.path.join(folder, found)


def is_yolo_folder(folder: str) -> bool:
    """Returns whether a folder, or a split in it, has images/ and text files below labels/."""
    if _child(folder, "obj.names"):
        return True
    if _child(folder, "data.yaml") and (training := _child(folder, "train")):
        folder = training
    if not (_child(folder, "images") and (labels := _child(folder, "labels"))):
        return False
    entries = list(filesystem.scandir(labels)) if filesystem.isdir(labels) else []
    below = (name for x in entries[:4] if x.is_dir() for name in filesystem.listdir(x.path))
    return any(name.lower().endswith(".txt") for name in (*(x.name for x in entries), *below))


def find(path: str, split: str | None, remote_paths: RemotePaths) -> Layout:
    if not filesystem.exists(path):
        raise filesystem.not_found(path)
    if path.lower().endswith(".txt"):
        return _with_classes(_listed_in(path), os.path.dirname(path))
    if not filesystem.isdir(path):
        return _from_yaml(path, split, remote_paths)
    if described := _child(path, "data.yaml") or _child(path, "dataset.yaml"):
        return _from_yaml(described, split, remote_paths)
    top = _child(path, "images") or path
    folders = {x.name: x.path for x in filesystem.scandir(top) if x.is_dir()}
    by_split = {name: each for name, each in folders.items() if splits_in(name) or name == split}
    if split is not None or len(by_split) > 1:
        top = _chosen(by_split, split, path)
        top = _child(top, "images") or top
    return _with_classes(images_under(top), path)


def _with_classes(images: list[str], root: str) -> Layout:
    """Takes the names of the classes from a file with a line for each, if there is one."""
    folders = (root, os.path.join(root, "labels"), _folder_of_labels(os.path.dirname(images[0])))
    lists = (_child(folder, name) for folder in folders for name in _CLASS_LISTS)
    names = next((read_text(each).strip().splitlines() for each in lists if each), None)
    return Layout(images, names and [name.strip() for name in names])


def _chosen(by_split: dict[str, Any], split: str | None, where: str) -> Any:
    """Returns a split's entry. "val" and "valid", for example, are the same split."""
    if split in by_split:
        return by_split[split]
    alike = [x for x in by_split if split is None or splits_in(x) & splits_in(split)]
    if len(alike) != 1:
        wanted = "pass split= to pick one" if split is None else f"there is no {split!r}"
        found = f"the splits {listed(by_split)}" if by_split else "no splits"
        raise ValueError(f"{plain(where)} has {found}; {wanted}")
    return by_split[alike[0]]


def _from_yaml(path: str, split: str | None, remote_paths: RemotePaths) -> Layout:
    import yaml

    try:
        # Every value stays text, so that a class may be named "no" or "1.10".
        settings = yaml.load(read_text(path), yaml.BaseLoader)
        by_split = {
            key: value
            for key, value in settings.items()
            if (splits_in(key) or key == split) and value not in ("", "null", "~")
        }
        layout = Layout([], _class_names(settings))
        if "kpt_shape" in settings:
            points, values = map(int, settings["kpt_shape"])
            layout.keypoint_shape = (points, values)
            layout.flip_order = tuple(map(int, settings.get("flip_idx") or ())) or None
    except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise bad_file(plain(path), f"expected a YOLO dataset's settings: {cause}") from None
    entries, folder = _chosen(by_split, split, path), os.path.dirname(filesystem.absolute(path))
    base = os.path.expanduser(str(settings.get("path") or "."))
    roots = [os.path.join(folder, base), filesystem.absolute(base), folder]
    for entry in entries if isinstance(entries, list) else [entries]:
        found = _existing(roots, remote_paths.path(str(entry).replace("\\", "/")), path)
        layout.images += images_under(found) if filesystem.isdir(found) else _listed_in(found)
    return layout


def _class_names(settings: dict[str, Any]) -> list[str] | None:
    names = settings.get("names")
    if isinstance(names, dict):
        by_number = {int(number): str(name) for number, name in names.items()}
        return [by_number.get(n, "N/A") for n in range(max(by_number, default=-1) + 1)]
    if isinstance(names, list):
        return list(map(str, names))
    return [str(n) for n in range(int(settings["nc"]))] if "nc" in settings else None


def _existing(roots: Sequence[str], entry: str, described_in: str) -> str:
    """Roboflow writes "../train/images" for a folder that is beside the file."""
    tried = [_joined(root, each) for each in (entry, entry.removeprefix("../")) for root in roots]
    if found := next(filter(filesystem.exists, tried), None):
        return found
    cause = f"{plain(described_in)} names {entry!r}, which is not at"
    raise FileNotFoundError(errno.ENOENT, cause, plain(tried[0]))


def _joined(root: str, path: str) -> str:
    if filesystem.is_remote(path):
        return path
    scheme, mark, rest = os.path.join(root, path).rpartition("://")
    return scheme + mark + os.path.normpath(rest)


def _listed_in(path: str) -> list[str]:
    """Reads a file with an image's path on each line."""
    lines = [x for line in read_text(path).splitlines() if (x := line.strip().replace("\\", "/"))]
    for prefix in ("", "data/"):  # CVAT begins each path with a folder that it does not write.
        images = [_joined(os.path.dirname(path), x.removeprefix(prefix)) for x in lines]
        if any(map(filesystem.exists, images[:8])):
            return images
    cause = f"The images that {plain(path)} lists do not exist, such as"
    raise FileNotFoundError(errno.ENOENT, cause, plain("".join(lines[:1])))


class Pairing(NamedTuple):
    labels: list[str | None]  # This has each image's label file.
    unpaired: list[str]  # These label files have no image.
    lacking: list[str]  # These folders of images have neither labels nor a folder for them.


def pair_labels(images: Sequence[str]) -> Pairing:
    """Finds the label files.

    The last folder named "images" in a path stands for one named "labels". Without such a folder,
    the labels are beside the images.
    """
    by_folder: dict[str, dict[str, str]] = {}
    lacking = []

    @functools.cache
    def labels_for(own: str) -> dict[str, str]:
        folder = _folder_of_labels(own)
        is_there = filesystem.isdir(folder)
        names = filesystem.listdir(folder) if is_there else []
        texts = [x for x in names if x.lower().endswith(".txt") and not is_hidden_file(x)]
        if not texts and not (is_there and folder != own):
            lacking.append(own)
        return by_folder.setdefault(folder, {x[:-4]: os.path.join(folder, x) for x in texts})

    split_paths = (os.path.split(os.path.splitext(image)[0]) for image in images)
    paired = [labels_for(folder).get(stem) for folder, stem in split_paths]
    others = {path for each in by_folder.values() for path in each.values()} - set(paired)
    unpaired = sorted(path for path in others if os.path.basename(path) not in _CLASS_LISTS)
    return Pairing(paired, unpaired, lacking)


def _folder_of_labels(images: str) -> str:
    steps = images.split("/")
    for at in reversed(range(len(steps))):
        if steps[at].lower() == "images":
            labels = _child("/".join(steps[:at]) or "/", "labels")
            return os.path.join(labels, *steps[at + 1 :]) if labels else images
    return images
