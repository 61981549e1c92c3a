"""Time the training steps on a GPU beside eager PyTorch, alternating in one process, after checking that they agree."""

import statistics

import on_gluon
import on_torch
import torch
from worker import timed

import mxnet as mx

ROUNDS, STEPS = 5, 20


def contenders(work):
    with torch.device("cuda"):
        steps = {"PyTorch": on_torch.training(work, "eager")}
    with mx.gpu():
        return steps | {mode: on_gluon.training(work, mode) for mode in ("hybridized", "eager")}


def main():
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| Training step | PyTorch, ms | Hybridized, times as fast | Eager, times as fast |\n|---|--:|--:|--:|")
    for work in on_gluon.TRAINED:
        steps = contenders(work)
        losses = {who: [step() for _ in range(3)][-1] for who, step in steps.items()}
        # Convolutions use TF32, which keeps ten bits.
        if any(not abs(loss / losses["PyTorch"] - 1) < 2e-2 for loss in losses.values()):
            raise SystemExit(f"{work}: the losses differ: {losses}")
        times = {who: [] for who in steps}
        for _ in range(ROUNDS):
            for who, step in steps.items():
                times[who] += [timed(step)[0] for _ in range(STEPS)]
        peer, hybridized, eager = map(statistics.median, times.values())
        print(f"| {work} | {peer * 1e3:.2f} | {peer / hybridized:.2f} | {peer / eager:.2f} |", flush=True)


if __name__ == "__main__":
    main()
