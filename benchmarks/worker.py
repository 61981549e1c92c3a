"""One contender in a process of its own. It reports its first calls, then times a round whenever it is asked."""

import importlib
import json
import re
import resource
import sys
import time
from pathlib import Path

import numpy as np

WARM_UP = 1.5  # seconds, in which a model that keeps predicting earns its fusion


def say(**message):
    print("\n@" + json.dumps(message), flush=True)


def timed(step):
    start = time.perf_counter()
    result = step()
    return time.perf_counter() - start, result


def peak_bytes():
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # There, getrusage would start from the peak of the parent.
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def main():
    module, function, *arguments = json.loads(sys.argv[1])
    step = getattr(importlib.import_module(module), function)(*arguments)
    # By the third step all is compiled, and wrong gradients or a wrong update would show in the loss.
    times, results = zip(*[timed(step) for _ in range(3)])
    end = time.perf_counter() + WARM_UP - sum(times)
    while time.perf_counter() < end:
        step()
    say(first=max(times), result=np.asarray(results[-1], "float64").reshape(-1)[:1000].tolist())
    for line in sys.stdin:
        step()
        times, end = [], time.perf_counter() + float(line)
        while time.perf_counter() < end or len(times) < 2:
            times.append(timed(step)[0])
        say(times=times, peak=peak_bytes())


if __name__ == "__main__":
    main()
