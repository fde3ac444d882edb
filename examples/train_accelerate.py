"""Accelerate: torchrun --nproc-per-node 2 train_accelerate.py TRAIN VALIDATION CHECKPOINTS"""

import contextlib
from pathlib import Path

import torch
from accelerate import Accelerator
from common import EVAL, TRAIN, parse_arguments, small_model
from torch.nn.functional import cross_entropy

from turboloader import Loader

ACCUMULATE = 2


def main() -> None:
    args = parse_arguments(__doc__)
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    # `prepare` would pass these through: it does not shard them, or move their batches.
    train = Loader(args.train, args.batch_size, True, transform=TRAIN, distributed=True, seed=0)
    validation = Loader(
        args.validation, args.batch_size, transform=EVAL, distributed=True, tail="exact"
    )
    accelerator.register_for_checkpointing(train)

    torch.manual_seed(0)
    model = small_model(len(train.dataset.classes))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    parallel, optimizer = accelerator.prepare(model, optimizer)
    folder = Path(args.checkpoints)
    done = max((int(mark.parent.name) for mark in folder.glob("*/complete")), default=0)
    if done:
        accelerator.load_state(str(folder / str(done)))

    saved = done
    for epoch in range(done // len(train), args.epochs):
        train.set_epoch(epoch)
        for batch in train:
            images, labels = (each.to(accelerator.device) for each in batch)
            # `accelerator.accumulate` cannot see where our epoch ends, so count the steps here.
            step, done = done % len(train) + 1, done + 1
            updates = step % ACCUMULATE == 0 or step == len(train)
            with contextlib.nullcontext() if updates else accelerator.no_sync(parallel):
                accelerator.backward(cross_entropy(parallel(images), labels) / ACCUMULATE)
            if updates:
                optimizer.step()
                optimizer.zero_grad()
            if updates and done >= saved + args.save_every:
                accelerator.save_state(str(folder / str(saved := done)))
                accelerator.wait_for_everyone()
                (folder / str(done) / "complete").touch()

    # `gather_for_metrics` would not trim our padding. With tail="exact" there is none.
    counts = torch.zeros(2, dtype=torch.int64, device=accelerator.device)
    with torch.no_grad():
        for batch in validation:
            images, labels = (each.to(accelerator.device) for each in batch)
            counts[0] += (model(images).argmax(1) == labels).sum()
            counts[1] += len(labels)
    right, seen = accelerator.reduce(counts, "sum")
    accelerator.print(f"{right} of {seen} right")
    accelerator.wait_for_everyone()  # So that gloo's threads let go of our tensors before exit.
    accelerator.end_training()


if __name__ == "__main__":
    main()
