"""Hugging Face: torchrun --nproc-per-node 2 train_transformers.py TRAIN VALIDATION CHECKPOINTS"""

from pathlib import Path

import torch
from common import EVAL, TRAIN, parse_arguments, small_model
from torch.nn.functional import cross_entropy
from transformers import TrainingArguments

from turboloader import ImageFolder
from turboloader.integrations import Trainer

FIELDS = {"pixel_values": "image", "labels": "label"}


class Classifier(torch.nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.model = small_model(classes)

    def forward(self, pixel_values: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        logits = self.model(pixel_values)
        return {"loss": cross_entropy(logits, labels), "logits": logits}


def main() -> None:
    args = parse_arguments(__doc__)
    train, validation = (ImageFolder(root, fields=FIELDS) for root in (args.train, args.validation))
    torch.manual_seed(0)
    trainer = Trainer(
        Classifier(len(train.classes)),
        TrainingArguments(
            args.checkpoints,
            num_train_epochs=args.epochs,
            per_device_train_batch_size=args.batch_size,
            per_device_eval_batch_size=args.batch_size,
            save_steps=args.save_every,
            use_cpu=not torch.cuda.is_available(),
            disable_tqdm=True,
        ),
        train_dataset=train,
        train_options={"transform": TRAIN},
        eval_options={"transform": EVAL},
    )
    trainer.train(resume_from_checkpoint=any(Path(args.checkpoints).glob("checkpoint-*")))

    logits, labels, _ = trainer.predict(validation)
    assert labels.tolist() == validation.targets  # In order, and without padding.
    if trainer.is_world_process_zero():
        print(f"{(logits.argmax(1) == labels).sum()} of {len(labels)} right")
    trainer.accelerator.wait_for_everyone()  # So that gloo's threads are done before Python exits.


if __name__ == "__main__":
    main()
