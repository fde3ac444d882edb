"""Lightning: torchrun --nproc-per-node 2 train_lightning.py TRAIN VALIDATION CHECKPOINTS"""

import os
from pathlib import Path
from typing import Any

import lightning
import torch
from common import EVAL, TRAIN, parse_arguments, small_model
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.nn.functional import cross_entropy

from turboloader import Loader


class Classifier(lightning.LightningModule):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.model = small_model(classes)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9)

    def training_step(self, batch: Any) -> torch.Tensor:
        images, labels = batch
        return cross_entropy(self.model(images), labels)

    def on_validation_start(self) -> None:
        self.counts = torch.zeros(2, dtype=torch.int64, device=self.device)

    def validation_step(self, batch: Any) -> None:
        images, labels = batch
        self.counts[0] += (self.model(images).argmax(1) == labels).sum()
        self.counts[1] += len(labels)

    def on_validation_epoch_end(self) -> None:
        right, seen = self.trainer.strategy.reduce(self.counts, reduce_op="sum")
        self.print(f"{right} of {seen} right")


def main() -> None:
    args = parse_arguments(__doc__)
    # Lightning shards only torch's own loaders, so ours are asked to. It saves their state unasked.
    train = Loader(args.train, args.batch_size, True, transform=TRAIN, distributed=True, seed=0)
    validation = Loader(
        args.validation, args.batch_size, transform=EVAL, distributed=True, tail="exact"
    )

    torch.manual_seed(0)
    model = Classifier(len(train.dataset.classes))
    trainer = lightning.Trainer(
        devices=int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
        max_epochs=args.epochs,
        logger=False,
        enable_progress_bar=False,
        # Also at each epoch's end: Lightning miscounts after resuming from an epoch's last step.
        callbacks=[
            ModelCheckpoint(args.checkpoints, "last", enable_version_counter=False, **when)
            for when in ({"every_n_train_steps": args.save_every}, {"every_n_epochs": 1})
        ],
    )
    path = Path(args.checkpoints, "last.ckpt")
    trainer.fit(model, train, ckpt_path=path if path.exists() else None)
    trainer.validate(model, validation, verbose=False)
    trainer.strategy.barrier()  # So that gloo's threads let go of our tensors before exit.


if __name__ == "__main__":
    main()
