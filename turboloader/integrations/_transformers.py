"""Adapts Hugging Face's Trainer, which builds its own loaders and resumes by rebuilding them."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch.utils.data
import transformers
from accelerate.data_loader import BatchSamplerShard
from transformers.trainer_callback import ExportableState

from turboloader._loader.loader import Loader
from turboloader._loader.native_dataset import NotNative
from turboloader._loader.recognise import recognise
from turboloader._sampling import frameworks


class LoaderState(transformers.TrainerCallback, ExportableState):
    """Keeps the training loader's state in each checkpoint's trainer_state.json."""

    _loader: Any = None

    def state(self) -> dict[str, Any]:
        saved = self._loader.state_dict() if isinstance(self._loader, Loader) else None
        return {"args": {}, "attributes": {"saved": saved}}

    def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._loader = others["train_dataloader"]
        if not (state.global_step and isinstance(self._loader, Loader)) or args.ignore_data_skip:
            return
        mine = state.stateful_callbacks.get(type(self).__name__, {})
        if (saved := mine.get("attributes", {}).get("saved")) is not None:
            self._loader.load_state_dict(saved)
        if state.epoch % 1 and saved is None:
            raise ValueError(
                "this checkpoint is from the middle of an epoch, and was not saved with "
                "turboloader; set ignore_data_skip=True to start that epoch again"
            )
        if state.epoch % 1 and not hasattr(transformers.Trainer, "get_resumed_dataloader"):
            raise RuntimeError("resuming in the middle of an epoch needs a later transformers")


class _Evaluation:
    """Tells Accelerate where the data ends, so that it trims the padding from what it gathers."""

    def __init__(self, loader: Loader, total_batch_size: int, drop_last: bool) -> None:
        self.dataset = loader.dataset
        self.total_batch_size = total_batch_size
        self._loader = loader
        self._unpadded_size = 0 if drop_last else len(self.dataset) % total_batch_size

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        status = frameworks.begin_accelerate_epoch(self._unpadded_size)
        try:
            for count, batch in enumerate(self._loader, 1):
                status.end_of_dataloader = count == len(self)
                yield batch
        finally:
            status.end()


def _is_native(dataset: Any) -> bool:
    if isinstance(dataset, Loader):
        raise TypeError(
            "Trainer builds the Loader; give it the source, and the rest in train_options"
        )
    try:
        return recognise(dataset).is_like_source
    except NotNative:
        return False


class Trainer(transformers.Trainer):
    """A `transformers.Trainer` that uses a `Loader` for each source, or dataset with options.

    Batch sizes, the seed and the ranks come from `args`. Other datasets are loaded as usual. All
    arguments but these two are those of `transformers.Trainer`.

    Args:
        train_options: Further arguments for the training `Loader`, such as `transform`.
        eval_options: Further arguments for the loaders that evaluate and predict.

    Example:
        ```python
        import turboloader
        from turboloader import transforms as T
        from turboloader.integrations import Trainer

        photos = turboloader.open("photos", {"pixel_values": "image", "labels": "label"})
        options = {"transform": T.RandomResizedCrop(224) | T.ToTensor()}
        Trainer(model, args, train_dataset=photos, train_options=options).train()
        ```
    """

    __module__ = "turboloader.integrations"

    def __init__(
        self,
        *arguments: Any,
        train_options: Mapping[str, Any] | None = None,
        eval_options: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(*arguments, **keywords)
        self._train_options = dict(train_options or {})
        self._eval_options = dict(eval_options or {})
        self.add_callback(LoaderState())

    def get_train_dataloader(self) -> Any:
        if not self._takes(self.train_dataset, self._train_options):
            return super().get_train_dataloader()
        strategy = getattr(self.args, "train_sampling_strategy", "random")
        if strategy not in ("random", "sequential"):
            raise ValueError(f"a Loader has no train_sampling_strategy {strategy!r}")
        own = {
            # No public attribute follows auto_find_batch_size. Every Trainer test reads this one.
            "batch_size": self._train_batch_size,
            "shuffle": strategy == "random",
            "drop_last": self.args.dataloader_drop_last,
            "rank": self.args.process_index,
            "world_size": self.args.world_size,
        }
        return self._build(self.train_dataset, own | self._train_options)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, Loader):  # LoaderState has restored its position.
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        own: Any = self.eval_dataset
        dataset = own[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        dataset = own if dataset is None else dataset
        if not self._takes(dataset, self._eval_options):
            return super().get_eval_dataloader(eval_dataset)
        return self._evaluation(dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not self._takes(test_dataset, self._eval_options):
            return super().get_test_dataloader(test_dataset)
        return self._evaluation(test_dataset)

    @staticmethod
    def _takes(dataset: Any, options: Mapping[str, Any]) -> bool:
        return _is_native(dataset) or (dataset is not None and bool(options))

    def _evaluation(self, dataset: Any) -> _Evaluation:
        """Gives the ranks whole batches in turn, so that predictions are gathered in order."""
        args, size = self.args, self.args.eval_batch_size
        batches: Any = torch.utils.data.BatchSampler(
            range(len(dataset)), size, args.dataloader_drop_last
        )
        if args.world_size > 1:
            batches = BatchSamplerShard(batches, args.world_size, args.process_index)
        loader = self._build(dataset, {"batch_sampler": batches, **self._eval_options})
        return _Evaluation(loader, size * args.world_size, args.dataloader_drop_last)

    def _build(self, dataset: Any, options: Mapping[str, Any]) -> Loader:
        args, collator = self.args, self.data_collator
        usual: dict[str, Any] = {
            "seed": args.seed if args.data_seed is None else args.data_seed,
            "num_workers": args.dataloader_num_workers or None,
            "pin_memory": args.dataloader_pin_memory and torch.cuda.is_available(),
            "collate_fn": None if collator is transformers.default_data_collator else collator,
        }
        return Loader(dataset, **{**usual, **options})
