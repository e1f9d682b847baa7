"""One replica's model: requests are decoded side by side, then answered in batches."""

import asyncio
import math
import os
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from threading import Event
from typing import Any, TypeVar

import torch
from ray import serve

from plica.hardware import best_device
from plica.inference.cases import Case
from plica.inference.explain import explain
from plica.inference.predictor import Predictor
from plica.inference.timeline import Footage, timeline
from plica.serving.options import Options
from plica.serving.uploads import read_form

Answer = dict[str, Any]
T = TypeVar("T")


class Engine:
    def __init__(self, bundle: str, options: Options) -> None:
        threads = options.threads or math.ceil(options.cpus) or min(4, os.cpu_count() or 1)
        torch.set_num_threads(threads)
        self.predictor = Predictor(bundle, best_device() if options.gpus else torch.device("cpu"))
        if options.backend == "auto":
            self.predictor.accelerate()
        self.predictor.warm_up()
        self._decoders = ThreadPoolExecutor(max(2, threads), "decode")
        # Timelines and explanations take seconds, and predictions must not wait for them.
        self._slow = ThreadPoolExecutor(2, "slow", torch.set_num_threads, (threads,))
        self._model = ThreadPoolExecutor(1, "model", torch.set_num_threads, (threads,))
        self._max_batch = options.max_batch

    async def predict(self, content_type: str, body: bytes) -> Answer:
        case = await _on(self._decoders, partial(self._read, content_type, body))
        if isinstance(case, Footage):
            return await self._timeline(case)
        self._batched.set_max_batch_size(self._max_batch)
        answer = await self._batched(case)
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def explain(self, task: str | None, content_type: str, body: bytes) -> Answer:
        """For a frame model's video, the timeline is the explanation."""
        case = await _on(self._decoders, partial(self._read, content_type, body))
        if isinstance(case, Footage):
            return await self._timeline(case)
        return await _on(self._slow, lambda: explain(self.predictor, case, task).as_json())

    def _read(self, content_type: str, body: bytes) -> Case | Footage:
        return self.predictor.read(read_form(content_type, body, self.predictor.reader.kinds))

    async def _timeline(self, footage: Footage) -> Answer:
        abandoned = Event()
        try:
            work = partial(timeline, self.predictor, footage, self._model, abandoned)
            return await _on(self._slow, work)
        finally:
            abandoned.set()  # after a timeout, or when the client has gone

    # No request waits for company: a batch is what arrived while the last one ran.
    @serve.batch(batch_wait_timeout_s=0)
    async def _batched(self, cases: list[Case]) -> list[Answer | Exception]:
        return await _on(self._model, lambda: self._answers(cases))

    def _answers(self, cases: list[Case]) -> list[Answer | Exception]:
        """A case that breaks the model fails alone."""
        try:
            return [*self.predictor.answers(cases)]
        except Exception as error:
            return [error] if len(cases) == 1 else [self._answers([case])[0] for case in cases]


async def _on(executor: Executor, work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(executor, work)
