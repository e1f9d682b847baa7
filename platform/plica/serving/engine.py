"""One replica's model: requests are decoded side by side, then answered in batches."""

import asyncio
import math
import os
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeVar

import torch
from ray import serve

from plica.hardware import best_device
from plica.inference.cases import Case, Request
from plica.inference.predictor import Predictor
from plica.serving.options import Options
from plica.serving.uploads import read_form

Answer = dict[str, Any]
T = TypeVar("T")


class Engine:
    def __init__(self, bundle: str, options: Options) -> None:
        threads = options.threads or math.ceil(options.cpus) or min(4, os.cpu_count() or 1)
        torch.set_num_threads(threads)
        self.predictor = Predictor(bundle, best_device() if options.gpus else torch.device("cpu"))
        self.predictor.warm_up()
        self._decoders = ThreadPoolExecutor(max(2, threads), "decode")
        self._model = ThreadPoolExecutor(1, "model", torch.set_num_threads, (threads,))
        self._max_batch = options.max_batch

    async def predict(self, content_type: str, body: bytes) -> Answer:
        case = await _on(self._decoders, lambda: self._read(content_type, body))
        self._batched.set_max_batch_size(self._max_batch)
        answer = await self._batched(case)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _read(self, content_type: str, body: bytes) -> Case:
        request: Request = read_form(content_type, body, self.predictor.reader.kinds)
        return self.predictor.reader.read(request)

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
