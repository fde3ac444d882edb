"""Accelerate: torchrun --nproc-per-node 2 train_accelerate.py TRAIN VALIDATION CHECKPOINTS"""

from pathlib import Path

import torch
from accelerate import Accelerator
from common import EVAL, TRAIN, parse_arguments, small_model
from torch.nn.functional import cross_entropy

from turboloader import Loader


def main() -> None:
    args = parse_arguments(__doc__)
    accelerator = Accelerator(cpu=not torch.cuda.is_available(), gradient_accumulation_steps=2)
    # `prepare` passes these through, so they shard themselves and move their own batches.
    placed = {"distributed": True, "device": accelerator.device}
    train = Loader(args.train, args.batch_size, True, transform=TRAIN, seed=0, **placed)
    validation = Loader(args.validation, args.batch_size, transform=EVAL, **placed)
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
        for images, labels in train:
            done += 1
            with accelerator.accumulate(parallel):
                accelerator.backward(cross_entropy(parallel(images), labels))
                optimizer.step()
                optimizer.zero_grad()
            if accelerator.sync_gradients and done >= saved + args.save_every:
                accelerator.save_state(str(folder / str(saved := done)))
                accelerator.wait_for_everyone()
                (folder / str(done) / "complete").touch()

    with torch.no_grad():
        right = torch.cat(
            [accelerator.gather_for_metrics(model(x).argmax(1) == y) for x, y in validation]
        )
    accelerator.print(f"{right.sum()} of {len(right)} right")
    accelerator.wait_for_everyone()  # So that gloo's threads let go of our tensors before exit.
    accelerator.end_training()


if __name__ == "__main__":
    main()
