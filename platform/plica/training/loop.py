"""The training loop, and scoring."""

import math
from typing import cast

import numpy as np
import torch

from plica.errors import TrainingError
from plica.models.build import set_training
from plica.models.cpu_kernels import cpu_kernels
from plica.models.encoder import Encoder
from plica.models.network import Network
from plica.stats.names import History
from plica.training.checkpoint import Checkpoint
from plica.training.feed import Examples, Feed
from plica.training.group import Group
from plica.training.optimiser import make_optimiser, rate_share
from plica.training.targets import Targets, task_losses


def fit(
    network: Network,
    feed: Feed,
    examples: Examples,
    seed: int,
    group: Group,
    checkpoint: Checkpoint | None = None,
) -> History:
    """Train for the set number of epochs. The result does not depend on the number of workers."""
    settings, training = feed.settings, feed.settings.training
    targets = Targets(feed.cohort, settings, examples.rows)
    weights = torch.tensor(list(settings.weights.values()), device=feed.device)
    optimiser = make_optimiser(network, feed.specs, training)
    history = checkpoint.restore(network, optimiser) if checkpoint else []
    parallel = group.parallel(network)
    network.train()
    for encoder, spec in zip(network.encoders, feed.specs, strict=True):
        set_training(cast(Encoder, encoder), spec)
    steps = math.ceil(len(examples) / training.batch_size)

    for epoch in range(len(history), training.epochs):
        random = np.random.default_rng([seed, epoch])
        torch.manual_seed(int(random.integers(2**31)) + group.rank)
        # Summed on the device: reading a value each step would make the GPU wait.
        totals = torch.zeros(3, len(weights), device=feed.device)
        batches = feed.epoch(network, examples, targets, random, group)
        for step, batch in enumerate(batches, epoch * steps):
            share = rate_share(training, step, training.epochs * steps)
            for parameters in optimiser.param_groups:
                parameters["lr"] = parameters["peak"] * share
            logits = parallel(batch.inputs, batch.present, batch.mix)
            losses = task_losses(logits, batch.targets)
            (losses @ weights * group.size).backward()  # DDP averages, but the shares must add up
            optimiser.step()
            optimiser.zero_grad()
            totals[0] += losses.detach()
            for at, (z, target) in enumerate(zip(logits, batch.targets, strict=True)):
                labelled = target.sum(dim=1) > 0
                totals[1, at] += (labelled & (z.argmax(dim=1) == target.argmax(dim=1))).sum()
                totals[2, at] += labelled.sum()
        record = _epoch_record(group.total(totals), settings.weights, steps)
        history.append(record | {"lr": training.lr * share})
        if not math.isfinite(record["loss"]):
            raise TrainingError("the loss became NaN or infinite. Lower training.lr.")
        if checkpoint and group.leads and len(history) < training.epochs:
            checkpoint.save_if_due(network, optimiser, history)
    group.share_statistics(network)
    return history


@torch.no_grad()
def predict_rows(
    network: Network, feed: Feed, rows: np.ndarray, group: Group
) -> dict[str, np.ndarray]:
    """For each task, rows x classes: the mean over each row's pieces, never flipped."""
    network.eval()
    examples = feed.examples(rows)
    own = examples[np.array_split(np.arange(len(examples)), group.size)[group.rank]]
    size = max(1, feed.settings.training.batch_size // group.size)
    outputs = []
    for start in range(0, len(own), size):
        batch = feed.plain_batch(network, own[start : start + size])
        with cpu_kernels(feed.device):
            outputs.append([z.softmax(dim=1) for z in network(batch.inputs, batch.present)])
    local = [torch.cat(parts).cpu().numpy() for parts in zip(*outputs, strict=True)]
    everyone = zip(*filter(None, group.gather(local)), strict=True)
    counts = feed.counts[rows]
    probabilities = {}
    for task, parts in zip(network.readout.tasks, everyone, strict=True):
        sums = np.add.reduceat(np.concatenate(parts), np.cumsum(counts) - counts)
        if not np.isfinite(sums).all():
            raise TrainingError("the model's output became NaN. Lower training.lr.")
        probabilities[task] = (sums / counts[:, None]).astype(np.float32)
    return probabilities


def _epoch_record(totals: torch.Tensor, weights: dict[str, float], steps: int) -> dict[str, float]:
    record = {"loss": 0.0}
    for (task, weight), (loss, right, seen) in zip(weights.items(), totals.T.tolist(), strict=True):
        record["loss"] += weight * loss / steps
        record[f"{task}/loss"] = loss / steps
        record[f"{task}/accuracy"] = right / max(seen, 1)
    return record
