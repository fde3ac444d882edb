"""The data set that a loader was given, with its arguments and its supply of batches."""

import dataclasses
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from turboloader._batch.executor import Executor
from turboloader._batch.options import LoaderOptions
from turboloader._loader import digest
from turboloader._loader.choice import Choice
from turboloader._loader.recognise import snapshot
from turboloader._sources import opening
from turboloader._sources.base import Source

if TYPE_CHECKING:
    from turboloader._workers.iterable import IterableExecutor


def _is_iterable_dataset(dataset: object) -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and isinstance(dataset, data.IterableDataset)


class Data:
    def __init__(self, given: Any, arguments: LoaderOptions) -> None:
        self.is_stream = _is_iterable_dataset(given)
        if isinstance(given, Source) and arguments.fields is not None:
            given = given._with_fields(arguments.fields)
        elif not (self.is_stream or isinstance(given, Source)) and opening.can_open(given):
            given = opening.open(given, arguments.fields)
        if isinstance(given, Source):
            arguments = dataclasses.replace(arguments, fields=None)
        elif not (self.is_stream or hasattr(given, "__getitem__")):
            raise TypeError(
                "dataset must be a path, a list of paths, a source or a torch data set, "
                f"not {type(given).__module__}.{type(given).__qualname__}"
            )
        elif arguments.num_workers == 0:
            arguments.check_no_processes_needed()
        if (
            arguments.shuffle
            and not isinstance(given, Source)
            and not self.is_stream
            and not len(given)
        ):
            raise ValueError("the data set is empty, so there is nothing to shuffle")
        self.dataset: Any = given
        self.arguments = arguments
        self._chosen: tuple[Any, Executor] | None = (
            None  # With the snapshot that it was chosen for.
        )
        self._said: set[str] = set()
        self.stream = self._choice().streamed() if self.is_stream else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_chosen": None}

    def maker(self) -> "Executor | IterableExecutor":
        return self.executor() if self.stream is None else self.stream

    def executor(self, afresh: bool = False) -> Executor:
        """`afresh` looks whether the data set was changed, as by giving it another transform."""
        if self._chosen is None or afresh:
            now = snapshot(self.dataset, self.arguments.transform)
            if self._chosen is None or self._chosen[0] != now:
                self.close()
                self._chosen = (now, self._choice().indexed())
        return self._chosen[1]

    def change(self, **arguments: Any) -> None:
        """A live pass keeps its supply, so it gets only a new timeout."""
        changed = dataclasses.replace(self.arguments, **arguments)
        self.arguments.timeout = changed.timeout
        self.close()
        self.arguments, self._chosen = changed, None
        self.stream = self._choice().streamed() if self.is_stream else None

    def change_checked(self, check: Callable[[], object], **arguments: Any) -> None:
        """As `change`, but is undone if the result is refused."""
        before = {name: getattr(self.arguments, name) for name in arguments}
        try:
            self.change(**arguments)
            self.maker()
            check()
        except Exception:
            self.change(**before)
            raise

    def close(self) -> None:
        if self._chosen is not None:
            self._chosen[1].close()
        if self.stream is not None:
            self.stream.close()

    def has_own_transform(self) -> bool:
        def has(dataset: Any) -> bool:
            inner = [*getattr(dataset, "datasets", []), getattr(dataset, "dataset", None)]
            own = getattr(dataset, "transform", None)
            return own is not None or any(has(each) for each in inner if each is not None)

        return has(self.dataset)

    def size(self) -> int | None:
        return len(self.dataset) if hasattr(self.dataset, "__len__") else None

    def digest(self) -> str:
        return digest.digest(self.dataset, None if self.is_stream else self.size())

    def _choice(self) -> Choice:
        return Choice(self.dataset, self.arguments, self._said)
