"""A plain Ray Serve deployment in eager torch, with a replica for each core.

python -m benchmarks.usual.serve KIND PORT
"""

import os
import sys

import ray
import torch
from benchmarks.usual import data
from benchmarks.usual.model import Model
from ray import serve
from starlette.requests import Request


@serve.deployment(num_replicas=os.cpu_count())
class Classifier:
    def __init__(self, kind: str) -> None:
        self.kind, self.model = kind, Model([kind], "full").eval()

    async def __call__(self, request: Request) -> dict[str, float]:
        file = (await request.form())[self.kind].file
        if self.kind == "audio":
            batch = torch.stack([data.mel(window, False) for window in data.windows(file)])
        else:
            batch = getattr(data, self.kind)(file, False)[None]
        with torch.no_grad():
            return {"risk": self.model({self.kind: batch}).softmax(dim=1)[:, 1].mean().item()}


if __name__ == "__main__":
    ray.init(include_dashboard=False, log_to_driver=False)
    serve.start(http_options={"port": int(sys.argv[2])})
    serve.run(Classifier.bind(sys.argv[1]), blocking=True)
