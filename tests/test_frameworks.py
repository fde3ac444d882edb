"""Lightning and Accelerate treat a `Loader` as they do a `DataLoader`, or are refused."""

import itertools
import json

import pytest
import torch
from helpers import SMALL, flat
from python_datasets import Counting
from test_torchrun import torchrun, write_script
from torch.utils import data
from writers import write_hdf5

from turboloader import Loader


@pytest.mark.parametrize("dataset", [range(12), data.TensorDataset(torch.ones(12)), Counting(12)])
def test_accumulate_steps_at_the_end_of_each_epoch(accelerate, dataset):
    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=4)
    loader = accelerator.prepare(Loader(dataset, 2))
    for _ in range(2):
        steps, beside = [], iter(Loader(range(6)))
        for _ in loader:
            next(beside)  # It was not prepared, so Accelerate must not listen to it.
            with accelerator.accumulate():
                steps.append(accelerator.sync_gradients)
        assert steps == [False, False, False, True, False, True]
    assert not accelerator.gradient_state.in_dataloader


def test_skip_first_batches_gives_the_same_batches_or_is_refused(accelerate, folder):
    assert flat(accelerate.skip_first_batches(Loader(range(6), 2), 1)) == [2, 3, 4, 5]
    for loader in [
        Loader(folder, transform=SMALL),
        Loader(folder),
        Loader(range(6), batch_transform=torch.neg),
        Loader(range(6), on_error="skip"),
    ]:
        with pytest.raises(TypeError, match="register_for_checkpointing"):
            accelerate.skip_first_batches(loader, 1)


@pytest.mark.parametrize("module", [data, data.dataloader])
def test_loader_may_take_the_place_of_dataloader(module, monkeypatch):
    for each in {data, module}:
        monkeypatch.setattr(each, "DataLoader", Loader)
    assert flat(data.DataLoader(range(6), 4, num_workers=1)) == list(range(6))
    assert flat(data.DataLoader(Counting(6), 4, num_workers=2)) == list(range(6))


def reports_of(ranks, code, tmp_path, *arguments):
    """Runs code that fills `report` on each rank."""
    script = f"""
    import json, os, sys
    import torch
    from torch.utils import data
    from turboloader import Loader

    def refusal(work):
        try:
            work()
        except ValueError as error:
            return str(error)

    report, rank = {{}}, int(os.environ["RANK"])
    {code}
    with open("{tmp_path}/%d.json" % rank, "w") as file:
        json.dump(report, file)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
    """
    done = torchrun(ranks, write_script(tmp_path / "run.py", script), *arguments)
    assert done.returncode == 0, done.stderr
    return [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(ranks)]


ACCELERATE = """
    import accelerate

    accelerator = accelerate.Accelerator(cpu=True)
    report["unsharded"] = refusal(lambda: iter(accelerator.prepare(Loader(range(8)))))
    report["sampler"] = refusal(lambda: iter(accelerator.prepare(Loader(range(8), sampler=[0]))))
    list(accelerator.prepare(Loader(range(8), sampler=data.DistributedSampler(range(8)))))
    list(accelerator.prepare(Loader(range(8), distributed=False))), list(Loader(range(8)))

    def gathered(loader, steps=None):
        batches = zip(range(steps or 99), loader)
        return [x for _, batch in batches for x in accelerator.gather_for_metrics(batch).tolist()]

    for size in (1, 12, 13, 16, 17):
        report[f"in order {size}"] = gathered(Loader(range(size), 3, distributed=True))
    for shuffle in (True, "chunks"):
        loader, twin = (Loader(sys.argv[1], 3, shuffle, distributed=True) for _ in range(2))
        seen = gathered(loader, 2)
        twin.load_state_dict(loader.state_dict())
        report[f"shuffle {shuffle}"] = seen + gathered(twin)
"""


@pytest.mark.slow
def test_accelerate_gathers_each_sample_once_and_in_order(tmp_path):
    chunked = {"chunks": (2,), "compression": "gzip"}
    path = write_hdf5(tmp_path / "a.h5", chunked, x=torch.arange(31).numpy())
    for report in reports_of(3, ACCELERATE, tmp_path, path):
        assert "pass distributed=True" in report["unsharded"]
        assert "in place of the sampler" in report["sampler"]
        for size in (1, 12, 13, 16, 17):
            assert report[f"in order {size}"] == list(range(size))
        for shuffle in (True, "chunks"):
            assert sorted(report[f"shuffle {shuffle}"]) == list(range(31))


LIGHTNING = """
    import lightning

    class Model(lightning.LightningModule):
        def validation_step(self, batch, _):
            report.setdefault("seen", []).extend(batch.tolist())
            report["own"] = len(list(Loader(range(8), distributed=False)))

    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", barebones=True)
    trainer.validate(Model(), Loader(range(8), 2, True, distributed=True), verbose=False)
    report["plain"] = len(list(Loader(range(8))))
    report["unsharded"] = refusal(lambda: trainer.validate(Model(), Loader(range(8), 2)))
"""


@pytest.mark.slow
def test_lightning_gives_each_sample_once_or_is_refused(tmp_path):
    reports = reports_of(2, LIGHTNING, tmp_path)
    assert sorted(itertools.chain(*(report["seen"] for report in reports))) == list(range(8))
    for report in reports:
        assert (report["own"], report["plain"]) == (8, 8)
        assert "pass distributed=True" in report["unsharded"]


SEEDS = """
    torch.distributed.init_process_group("gloo")
    for name, seed in [("first", 1), ("again", 1), ("other", 2)]:
        torch.manual_seed(seed + 100 * rank)
        loaders = [Loader(range(40), 40, True, distributed=True) for _ in range(2)]
        if rank == 0:
            next(iter(loaders[0]))  # Alone, so it must not wait for the other rank.
        report[name] = [batch.tolist() for loader in loaders for batch in loader]
    apart = Loader(range(8), 2, True, distributed=True, seed=rank)
    report["apart"] = refusal(lambda: list(apart))
    if rank == 0:
        next(iter(Loader(range(30), 5, True, distributed=True)))
    report["unpaired"] = refusal(lambda: list(Loader(range(30), 5, True, distributed=True)))
"""


@pytest.mark.slow
def test_torchs_seed_governs_and_ranks_that_are_seeded_apart_cover_the_data(tmp_path):
    first, second = reports_of(2, SEEDS, tmp_path)
    for name in ("first", "other"):
        for own, others in zip(first[name], second[name], strict=True):
            assert sorted(own + others) == list(range(40))
    assert first["first"] == first["again"] != first["other"]
    assert first["first"][0] != first["first"][1]
    [refusal] = filter(None, [first["apart"], second["apart"]])
    assert "give all ranks the same seed" in refusal
    [refusal] = filter(None, [first["unpaired"], second["unpaired"]])
    assert "If one rank uses loaders by itself" in refusal
