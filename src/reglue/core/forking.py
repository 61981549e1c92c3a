"""What a forked child must do before it computes."""

import os

import torch


def _after_fork() -> None:
    # The child inherits OpenMP's thread pool without its threads, and would wait for them for ever.
    torch.set_num_threads(1)


def make_fork_safe() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
