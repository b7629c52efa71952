"""The processes that train one network together under torchrun, or this one alone."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import distributed

from bltools.errors import InputError

Value = TypeVar("Value")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: str) -> "Team":
        if int(os.environ.get("WORLD_SIZE", 1)) < 2 or "RANK" not in os.environ:
            return cls()
        if not distributed.is_initialized():
            if device == "cuda":
                torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
            distributed.init_process_group("cpu:gloo,cuda:nccl" if device == "cuda" else "gloo")
            atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())
        return cls(distributed.get_rank(), distributed.get_world_size())

    @property
    def leads(self) -> bool:
        """The leader alone reads checkpoints, writes files and reports."""
        return self.rank == 0

    def leaders(self, make: Callable[[], Value]) -> Value:
        """What the leader gets from `make`, for all."""
        values: list[Any] = [make() if self.leads else None]
        if self.size > 1:
            with self.together():
                distributed.broadcast_object_list(values)
        return values[0]

    def sums(self, *values: float) -> list[float]:
        if self.size == 1:
            return list(values)
        summed = torch.tensor(values, dtype=torch.float64)
        with self.together():
            distributed.all_reduce(summed)
        return summed.tolist()

    def shared(self, module: torch.nn.Module, loss: Callable[[Any], torch.Tensor]) -> Callable[[Any], torch.Tensor]:
        """A module's `loss`, whose gradients become the mean of all the processes'."""
        if self.size == 1:
            return loss
        # Looking for unused weights also keeps the order of the sums fixed, which an exact resumption needs.
        return torch.nn.parallel.DistributedDataParallel(_Forward(module, loss), find_unused_parameters=True)

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if not isinstance(error, distributed.DistError) and "gloo" not in str(error).lower():
                raise
            raise InputError(f"process {self.rank} lost contact with another of the {self.size} that train") from error


class _Forward(torch.nn.Module):
    """DistributedDataParallel follows only what goes through `forward`, and complains if it finds no unused weight."""

    def __init__(self, module: torch.nn.Module, function: Callable[[Any], torch.Tensor]) -> None:
        super().__init__()
        self.module, self.forward = module, function
        self.unused = torch.nn.Parameter(next(module.parameters()).new_zeros(1))
