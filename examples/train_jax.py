"""Trains a small network with JAX on all its devices, and goes on from any checkpoint.

For several processes, call jax.distributed.initialize() first.
"""

import argparse
import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from turboloader import Loader
from turboloader import transforms as T

SIDE, FILTERS, RATE, SAVE_EVERY = 32, 32, 0.05, 20
RECIPE = T.RandomResizedCrop(SIDE, (0.8, 1)) | T.ToTensor(layout="HWC") | T.Normalize(0.45, 0.25)

Weights = dict[str, jax.Array]


def initial_weights(classes: int) -> Weights:
    filters = 0.1 * jax.random.normal(jax.random.key(0), (4, 4, 3, FILTERS))
    return {"filters": filters, "head": jnp.zeros(((SIDE // 4) ** 2 * FILTERS, classes))}


def loss_of(weights: Weights, images: jax.Array, labels: jax.Array) -> jax.Array:
    features = jax.lax.conv_general_dilated(
        images, weights["filters"], (4, 4), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    logits = jax.nn.relu(features).reshape(len(images), -1) @ weights["head"] / 4
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


@jax.jit
def train_step(weights: Weights, images: jax.Array, labels: jax.Array) -> tuple[Weights, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, images, labels)
    return jax.tree.map(lambda x, gradient: x - RATE * gradient, weights, gradients), loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="a folder of class folders")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch-size", type=int, default=32, help="for each process")
    args = parser.parse_args()

    by_batch = NamedSharding(Mesh(np.array(jax.devices()), "batch"), PartitionSpec("batch"))
    loader = Loader(
        args.train,
        args.batch_size,
        shuffle=True,
        drop_last=True,
        transform=RECIPE,
        seed=0,
        distributed=True,
        output="jax",
        device=by_batch,
    )
    step, weights = 0, initial_weights(len(loader.dataset.classes))
    if args.checkpoint.exists():
        step, weights, position = pickle.loads(args.checkpoint.read_bytes())
        loader.load_state_dict(position)

    while step < args.steps:
        for images, labels in loader:
            weights, loss = train_step(weights, images, labels)
            step += 1
            if step % SAVE_EVERY == 0 and jax.process_index() == 0:
                print(f"step {step}: loss {loss:.5f}", flush=True)
                draft = args.checkpoint.with_suffix(".draft")
                draft.write_bytes(
                    pickle.dumps((step, jax.device_get(weights), loader.state_dict()))
                )
                draft.replace(args.checkpoint)
            if step == args.steps:
                break


if __name__ == "__main__":
    main()
