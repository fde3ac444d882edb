"""Plain DDP: torchrun --nproc-per-node 2 train_ddp.py TRAIN VALIDATION CHECKPOINTS"""

from pathlib import Path

import torch
import torch.distributed as dist
from common import EVAL, TRAIN, parse_arguments, small_model
from torch.nn.functional import cross_entropy

from turboloader import Loader


def main() -> None:
    args = parse_arguments(__doc__)
    dist.init_process_group("gloo")
    train = Loader(args.train, args.batch_size, True, transform=TRAIN, distributed=True, seed=0)
    validation = Loader(
        args.validation, args.batch_size, transform=EVAL, distributed=True, tail="exact"
    )

    torch.manual_seed(0)
    model = small_model(len(train.dataset.classes))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    parts = {"model": model, "optimizer": optimizer, "loader": train}
    path, first_epoch = Path(args.checkpoints, "last.pt"), 0
    if path.exists():
        checkpoint = torch.load(path)
        first_epoch = checkpoint["epoch"]
        for name, part in parts.items():
            part.load_state_dict(checkpoint[name])

    def save(epoch: int) -> None:
        if dist.get_rank() == 0:  # Its loader's state restores every rank.
            path.parent.mkdir(parents=True, exist_ok=True)
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save({"epoch": epoch, **states}, path.with_suffix(".draft"))
            path.with_suffix(".draft").replace(path)

    parallel = torch.nn.parallel.DistributedDataParallel(model)
    for epoch in range(first_epoch, args.epochs):
        train.set_epoch(epoch)  # Naming the restored epoch keeps the position in it.
        for step, (images, labels) in enumerate(train, 1):
            optimizer.zero_grad()
            cross_entropy(parallel(images), labels).backward()
            optimizer.step()
            if step % args.save_every == 0:
                save(epoch)
        save(epoch + 1)

    # With tail="exact" ranks may differ by a batch, so they must not talk inside the loop.
    counts = torch.zeros(2, dtype=torch.int64)
    with torch.no_grad():
        for images, labels in validation:
            counts += torch.tensor([(model(images).argmax(1) == labels).sum(), len(labels)])
    dist.all_reduce(counts)
    if dist.get_rank() == 0:
        print(f"{counts[0]} of {counts[1]} right")
    dist.barrier()  # So that gloo's threads are done with our tensors before Python exits.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
