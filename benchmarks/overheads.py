"""What is paid once: the import, the first hybridized calls and a new batch size. Also this CPU's rate at sgemm."""

import json
import statistics
import subprocess
import sys
import time

RUNS = 5


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def in_a_new_process():
    found = {"import torch": seconds(__import__, "torch"), "import mxnet, after torch": seconds(__import__, "mxnet")}
    import common
    import on_gluon
    import torch

    one, two = (on_gluon.nd.array(common.images(count)) for count in (1, 2))
    net = on_gluon.pretrained("resnet50_v1", one)
    eager = {x.shape: min(seconds(net, x) for _ in range(3)) for x in (one, two)}
    net.hybridize()
    for what, x in (("first hybridized call", one), ("second hybridized call", one), ("first call at a new size", two)):
        found[f"ResNet-50, {what}, beyond an eager call"] = seconds(net, x) - eager[x.shape]
    square = torch.randn(2048, 2048)
    rate = 2 * 2048**3 / min(seconds(torch.mm, square, square) for _ in range(8))
    print(json.dumps([found, rate]))


def main():
    runs = [json.loads(subprocess.check_output([sys.executable, __file__, "once"])) for _ in range(RUNS)]
    print("| Cost | Median s | Range |\n|---|--:|--:|")
    for what in runs[0][0]:
        times = [found[what] for found, _ in runs]
        print(f"| {what} | {statistics.median(times):.3f} | {min(times):.3f} to {max(times):.3f} |")
    print(f"\nsgemm reaches {max(rate for _, rate in runs) / 1e9:.0f} GFLOP/s.")


if __name__ == "__main__":
    in_a_new_process() if sys.argv[1:] == ["once"] else main()
