"""timm, transformers and Lightning build their own `DataLoader`s, and get ours unchanged."""

import pytest
import torch
from helpers import assert_same
from torch.utils.data import DataLoader

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


def timm_loader(folder, **options):
    import timm.data

    torch.manual_seed(0)
    dataset = timm.data.create_dataset("", root=str(folder))
    return timm.data.create_loader(dataset, (3, 32, 32), 4, device=torch.device("cpu"), **options)


@pytest.mark.parametrize("multi_epochs", [False, True])
@pytest.mark.parametrize(("prefetcher", "workers"), [(False, 0), (True, 1)])
def test_timm_gets_the_batches_that_torch_gives(
    prefetcher, workers, multi_epochs, folder, patch_torch
):
    def run():
        loader = timm_loader(
            folder,
            is_training=True,
            no_aug=True,
            num_workers=workers,
            use_prefetcher=prefetcher,
            use_multi_epochs_loader=multi_epochs,
        )
        return getattr(loader, "loader", loader), [list(loader), list(loader)]

    _, expected = run()
    patch_torch()
    loader, found = run()
    assert_same(found, expected)
    assert loader.stats()["samples"] == 40
    assert loader.stats()["deferred_samples"] > 0


def test_timms_mixup_can_be_put_in_later_and_switched_off(folder, patch_torch):
    import timm.data

    def mixes():
        return any(((labels > 0) & (labels < 1)).any() for _, labels in loader)

    patch_torch()
    loader = timm_loader(folder, is_training=True, use_prefetcher=True, persistent_workers=False)
    assert not mixes()
    loader.loader.collate_fn = timm.data.FastCollateMixup(label_smoothing=0, num_classes=3)
    assert mixes()
    loader.mixup_enabled = False
    assert not mixes()


class Points(torch.utils.data.Dataset):
    def __len__(self):
        return 11

    def __getitem__(self, index):
        return {"x": torch.tensor([index / 10]), "labels": torch.tensor([float(index)])}


class Line(torch.nn.Linear):
    def forward(self, x, labels):
        guess = super().forward(torch.nn.functional.dropout(x, 0.3, self.training))
        return {"loss": (guess - labels).square().mean(), "logits": guess}


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.usefixtures("accelerate")
def test_trainer_trains_evaluates_and_resumes_as_with_torch(workers, patch_torch, tmp_path):
    import transformers

    def run(checkpoint=None):
        arguments = transformers.TrainingArguments(
            tmp_path,
            num_train_epochs=2,
            per_device_train_batch_size=4,
            learning_rate=0.1,
            save_steps=4,
            dataloader_num_workers=workers,
            use_cpu=True,
            report_to=[],
            disable_tqdm=True,
        )
        torch.manual_seed(0)
        trainer = transformers.Trainer(Line(1, 1), arguments, None, Points(), Points())
        trainer.train(checkpoint)
        loader = trainer.callback_handler.train_dataloader
        results = trainer.model.weight.detach(), trainer.evaluate()["eval_loss"]
        return loader, (*results, trainer.predict(Points()).predictions)

    _, expected = run()
    patch_torch()
    loader, found = run()
    assert_same(found, expected)
    assert loader.stats()["samples"] == 22
    assert_same(run(str(tmp_path / "checkpoint-4"))[1], expected)


def test_lightning_trains_as_with_torch(patch_torch):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.line = Line(1, 1)

        def training_step(self, batch):
            return self.line(**batch)["loss"]

        def validation_step(self, batch):
            self.line(**batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

        def train_dataloader(self):
            return DataLoader(Points(), 4, shuffle=True, num_workers=1, persistent_workers=True)

    def run():
        torch.manual_seed(0)
        model, trainer = Model(), lightning.Trainer(accelerator="cpu", max_epochs=2, barebones=True)
        trainer.fit(model, val_dataloaders=DataLoader(Points(), 4))
        return trainer.train_dataloader, model.line.weight.detach()

    _, expected = run()
    patch_torch()
    loader, found = run()
    assert_same(found, expected)
    assert loader.stats()["samples"] == 22
