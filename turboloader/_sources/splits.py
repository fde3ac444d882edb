"""Checks the names in a folder: its splits are not opened as one, and no shard is missing."""

import collections
import fnmatch
import itertools
import os
import re
from collections.abc import Sequence

from turboloader._util.errors import listed, printable

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "eval", "evaluation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
    "trainval": "trainval",
}
_FILLER = re.compile(r"(dataset|data|set|images?|imgs?)$")  # It ends "testset" and "val_images".
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def _words(name: str) -> list[str]:
    words = (_FILLER.sub("", word.lower()) for word in _WORD.findall(name))
    return list(filter(None, words))


def splits_in(name: str) -> frozenset[str]:
    """Returns the splits that a name mentions, such as "val" for "seg_valid2017"."""
    return frozenset(_SPLITS[word] for word in _words(name) if word in _SPLITS)


def refuse_split_shards(root: str, paths: Sequence[str]) -> None:
    """Raises ValueError if the names of a folder's shards show that they are several splits."""
    by_split = collections.defaultdict(list)
    for path in paths:
        by_split[splits_in(os.path.basename(path))].append(path)
    # If no shard is named for training, those that name no split are the training split.
    if any("train" in splits for splits in by_split):
        by_split.pop(frozenset(), None)
    if len(by_split) > 1:
        found = listed([_pattern_of(each, paths) for each in by_split.values()])
        raise ValueError(
            f"{printable(root)} holds several splits, which would be laid end to end; open one of "
            f"them: {found}. To load them all, pass a glob or a list"
        )


def refuse_missing_shards(root: str, paths: Sequence[str]) -> None:
    """Raises ValueError if names such as "data-00002-of-00003" show that shards are missing."""
    names = (re.fullmatch(r"(.*)-\d+-of-(\d+)\b.*", os.path.basename(path)) for path in paths)
    for (stem, total), count in collections.Counter(x.groups() for x in names if x).items():
        if count < int(total):
            raise ValueError(
                f"{printable(root)} holds only {count} of the {int(total)} shards of {stem!r}. To "
                "load those alone, pass a glob or a list"
            )


def refuse_split_classes(root: str, classes: Sequence[str]) -> None:
    """Raises ValueError if a folder's classes are really splits.

    Their names must agree but for the split, since "bullet train" and "test tube" are classes.
    """
    by_rest = collections.defaultdict(list)
    for name in filter(splits_in, classes):
        by_rest[tuple(word for word in _words(name) if word not in _SPLITS)].append(name)
    for names in by_rest.values():
        if len(set(map(splits_in, names))) > 1:
            found = listed([os.path.join(root, name) for name in names])
            raise ValueError(
                f"the folders in {printable(root)} are splits, and would be taken for classes; "
                f"open one of them: {found}. If they are classes, use torchvision's ImageFolder"
            )


def _pattern_of(own: list[str], everything: Sequence[str]) -> str:
    """Returns a glob for the shards of one split and no others, or else names some of them."""
    if len(own) == 1:
        return own[0]
    start = _common_start(own)
    end = _common_start([path[len(start) :][::-1] for path in own])[::-1]
    folder, name = os.path.split(own[0])
    by_word = (os.path.join(folder, f"*{word}*{end}") for word in _WORD.findall(name))
    for pattern in (f"{start.rstrip('0')}*{end}", *by_word):
        if fnmatch.filter(everything, pattern) == own:
            return pattern
    return f"the list [{listed(own, 3)}]"


def _common_start(texts: list[str]) -> str:
    columns = itertools.takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    return "".join(column[0] for column in columns)
