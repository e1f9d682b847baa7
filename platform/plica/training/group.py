"""The workers that train one model together. Without a process group, that is this one alone."""

from typing import TypeVar

import torch
from torch import Tensor, distributed, nn

T = TypeVar("T")


class Group:
    def __init__(self) -> None:
        joined = distributed.is_available() and distributed.is_initialized()
        self.rank = distributed.get_rank() if joined else 0
        self.size = distributed.get_world_size() if joined else 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def parallel(self, network: nn.Module) -> nn.Module:
        if self.size == 1:
            return network
        # Pretrained models keep parts that their features never pass through.
        return nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)

    def total(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def gather(self, own: T) -> list[T]:
        """Every worker's value, in the order of their ranks."""
        values = [own] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, own)
        return values

    def agree(self, own: T) -> T:
        """The leader's value."""
        return self.gather(own)[0]

    @torch.no_grad()
    def share_statistics(self, network: nn.Module) -> None:
        """Give everyone the leader's batch-norm statistics, so that all score the same model."""
        if self.size > 1:
            for layer in network.modules():
                if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                    for buffer in layer.buffers():
                        distributed.broadcast(buffer, 0)
