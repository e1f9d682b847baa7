"""Answer many requests with Ray Data."""

import json
import logging
import math
import pickle
from collections.abc import Sequence
from typing import Any

import ray

from plica.cluster.nodes import allocate_on_cluster
from plica.models.own import trusting
from plica.study.schema import Resources

_CASES_PER_BLOCK = 256


def answer_on_cluster(bundle: str, requests: Sequence[Any]) -> list[str]:
    """A line of JSON for each request, in order."""
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    ray.data.DataContext.get_current().enable_progress_bars = False
    allocation = allocate_on_cluster(Resources())
    blocks = math.ceil(len(requests) / _CASES_PER_BLOCK)
    items = [{"at": at, "request": pickle.dumps(request)} for at, request in enumerate(requests)]
    answers = ray.data.from_items(items, override_num_blocks=blocks).map_batches(
        _Answerer,
        fn_constructor_args=(bundle, allocation.threads),
        batch_size=_CASES_PER_BLOCK,
        num_cpus=allocation.cpus,
        num_gpus=allocation.gpus,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=min(blocks, allocation.slots)),
    )
    return [row["answer"] for row in sorted(answers.iter_rows(), key=lambda row: row["at"])]


class _Answerer:
    def __init__(self, bundle: str, threads: int) -> None:
        import torch

        from plica.inference.predictor import load

        torch.set_num_threads(threads)
        with trusting():
            self.predictor = load(bundle)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        from plica.inference.table import answer_all

        answers = answer_all(self.predictor, map(pickle.loads, batch["request"]))
        return {"at": batch["at"], "answer": [json.dumps(a, ensure_ascii=False) for a in answers]}
