"""The group of processes that train together, on ``torch.distributed``."""

import atexit
import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from reglue.core import meeting, settings, torch_private
from reglue.core.errors import MXNetError

_BUCKET_BYTES = 2**24
# torch raises the same types for a lost peer as for a wrong set-up, such as two workers on one GPU.
_LOST_CONTACT = re.compile(
    r"timed? ?out|connection (was likely )?(closed|reset)|broken pipe|socket closed|remote process exited", re.I
)


def timeout() -> timedelta:
    return timedelta(seconds=settings.DIST_TIMEOUT.get())


def is_launched() -> bool:
    """Was this process started as one of several workers?"""
    return bool(settings.WORLD_SIZE.get() or settings.DMLC_NUM_WORKER.get()) or (
        dist.is_available() and dist.is_initialized()
    )


def refuse_other_launchers() -> None:
    """They do not say where to meet, so each of their processes would train alone."""
    for variable in () if is_launched() else settings.OTHER_LAUNCHERS:
        if (count := variable.get() or 1) > 1:
            raise MXNetError(
                f"This is one of {count} processes that horovodrun or mpirun started ({variable.name}), "
                "and it cannot find the others. Start the job with torchrun."
            )


@contextmanager
def _reporting(what: str) -> Iterator[None]:
    try:
        yield
    except MXNetError:
        raise
    except RuntimeError as error:
        reason = str(error).strip()
        if _LOST_CONTACT.search(reason):
            reason = (
                f"another worker has died, or has not answered within {timeout().total_seconds():g} s "
                "(REGLUE_DIST_TIMEOUT). Its own output has the cause."
            )
        raise MXNetError(f"This worker could not {what}: {reason}") from error


def play_role() -> None:
    """MXNet's launchers also start servers and a scheduler, which ``import mxnet`` ran and then ended."""
    role = settings.DMLC_ROLE.get()
    if role == "scheduler" and not meeting.schedule(timeout()):
        raise SystemExit("A worker has died, or has not answered in time (REGLUE_DIST_TIMEOUT).")
    if role in ("server", "scheduler"):
        raise SystemExit(0)


def _meet() -> tuple[Any, int, int]:
    if interface := settings.DMLC_INTERFACE.get():
        for variable in settings.INTERFACES:
            variable.set(variable.get() or interface)
    if settings.WORLD_SIZE.get():
        store, rank, size = next(dist.rendezvous("env://", timeout=timeout()))
        # After a restart, the store still has the addresses of the workers that died.
        return dist.PrefixStore(f"reglue/{settings.RESTART_COUNT.get() or 0}", store), rank, size
    return meeting.attend(timeout())


class Workers:
    """Each method must be called by every worker, in the same order. Alone, a process is a group of one."""

    def __init__(self) -> None:
        if is_launched() and not dist.is_initialized():
            with _reporting("join the others"):
                store, rank, size = _meet()
                backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
                dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timeout())
            atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if is_launched() else (0, 1)

    def _in_buckets(self, tensors: Sequence[Tensor], exchange: Any) -> None:
        """Every message has a cost, so small tensors travel together."""
        if self.size == 1:
            return
        buckets: list[list[Tensor]] = []
        room = 0
        for tensor in tensors:
            if tensor.nbytes > room or (tensor.dtype, tensor.device) != (buckets[-1][0].dtype, buckets[-1][0].device):
                buckets.append([])
                room = _BUCKET_BYTES
            buckets[-1].append(tensor.view(-1))
            room -= tensor.nbytes
        flats = [bucket[0] if len(bucket) == 1 else torch.cat(bucket) for bucket in buckets]
        for bucket, flat, sending in zip(buckets, flats, [exchange(flat, async_op=True) for flat in flats]):
            sending.wait()
            if len(bucket) > 1:
                torch_private.copy_each_(bucket, list(flat.split([len(each) for each in bucket])))

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the workers."""
        with _reporting("exchange gradients"):
            self._in_buckets([each for each in tensors if each.numel()], dist.all_reduce)

    def copy_from_first(self, tensors: Sequence[Tensor]) -> None:
        with _reporting("get the values of worker 0"):
            self._in_buckets([each for each in tensors if each.numel()], functools.partial(dist.broadcast, src=0))

    def add_up_rows(self, indices: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Sum a row-sparse array over the workers. Only rows that some worker has are sent."""
        counts = indices.new_zeros(self.size)
        counts[self.rank] = len(indices)
        self.add_up([counts])
        everyones = indices.new_zeros(int(counts.sum()))
        start = int(counts[: self.rank].sum())
        everyones[start : start + len(indices)] = indices
        self.add_up([everyones])
        union = everyones.unique()
        total = rows.new_zeros((len(union), *rows.shape[1:])).index_add_(0, torch.searchsorted(union, indices), rows)
        self.add_up([total])
        return union, total

    def wait_for_all(self) -> None:
        with _reporting("wait for the others"):
            self._in_buckets([torch.zeros(1)], dist.all_reduce)
