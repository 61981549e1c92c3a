"""A distributed training step beside DistributedDataParallel's, alternating in the same processes.

torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 benchmarks/two_workers.py
"""

import statistics
import time

import on_gluon
import on_torch

import mxnet as mx

ROUNDS, STEPS = 7, {"mlp": 100, "lenet": 20, "resnet18": 2}


def main():
    store = mx.kv.create("dist_sync")
    for work, count in STEPS.items():
        steps = {
            "reglue": on_gluon.training(work, "hybridized", kvstore=mx.kv.create("dist_sync")),
            "DistributedDataParallel": on_torch.training(work, "distributed"),
        }
        ours, theirs = ([step() for _ in range(3)][-1] for step in steps.values())
        if abs(ours - theirs) > 2e-3 * abs(theirs):
            raise SystemExit(f"{work}: the losses after three steps are {ours} and {theirs}")
        rounds = {who: [] for who in steps}
        for _ in range(ROUNDS):
            for who, step in steps.items():
                start = time.perf_counter()
                for _ in range(count):
                    step()
                rounds[who].append(1000 * (time.perf_counter() - start) / count)
        if store.rank == 0:
            cells = [f"{who} {statistics.median(t):.4g} ms ({min(t):.4g} to {max(t):.4g})" for who, t in rounds.items()]
            print(f"{work:<10}", *cells, sep="  ", flush=True)


if __name__ == "__main__":
    main()
