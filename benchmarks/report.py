"""The benchmark's results as a line, a table and a chart."""

import itertools
import json
from statistics import geometric_mean, median


def line(work, result):
    times = {who: median(each["rounds"]) for who, each in result.items()}
    base = next(iter(times.values()))
    return f"{work:<44}" + "  ".join(f"{who} {1000 * t:.3g} ms ({t / base:.2f}x)" for who, t in times.items())


def means(results):
    """For each group of whole models, our speed over each peer's: the geometric mean, and the worst row."""
    for group, peer in itertools.product(
        ("written predicting", "written training", "train", "infer"), ("MXNet", "PyTorch")
    ):
        rows = {
            work: each
            for work, each in results.items()
            if work.startswith(f"{group} ") and {peer, "reglue"} <= each.keys()
        }
        if ratios := {
            work: median(each[peer]["rounds"]) / median(each["reglue"]["rounds"]) for work, each in rows.items()
        }:
            worst = min(ratios, key=ratios.get)
            yield f"{group}: {geometric_mean(ratios.values()):.2f} times {peer}; worst {worst}, {ratios[worst]:.2f}"


def table(results):
    rows = ["| Work | Contender | Median ms | Range over rounds | Time over the first's | Slowest early call, s |"]
    rows[0] += " Peak MB | Result off by |"
    rows.append("|---|---|" + "--:|" * 6)
    for work, result in results.items():
        base = median(next(iter(result.values()))["rounds"])
        for who, each in result.items():
            rounds = [1000 * seconds for seconds in each["rounds"]]
            cells = [work, who, f"{median(rounds):.4g}", f"{min(rounds):.4g} to {max(rounds):.4g}"]
            cells += [f"{median(each['rounds']) / base:.2f}", f"{each['first']:.3f}", f"{each['peak'] / 2**20:.0f}"]
            rows.append(f"| {' | '.join(cells)} | {each['error']:.1g} |")
    return "\n".join(rows) + "\n"


def chart(results, path):
    from matplotlib.figure import Figure

    contenders = list(dict.fromkeys(who for result in results.values() for who in result))
    figure = Figure(figsize=(8, 1 + 0.16 * sum(len(result) + 1 for result in results.values())), layout="constrained")
    axes, row, ticks = figure.subplots(), 0, []
    for result in results.values():
        base = median(next(iter(result.values()))["rounds"])
        ticks.append(row + (len(result) - 1) / 2)
        for who, each in result.items():
            ratio = median(each["rounds"]) / base
            spread = [[ratio - min(each["rounds"]) / base], [max(each["rounds"]) / base - ratio]]
            axes.barh(row, ratio, xerr=spread, color=f"C{contenders.index(who)}", label=who, error_kw={"lw": 0.7})
            row += 1
        row += 1
    axes.set_yticks(ticks, list(results))
    axes.set(xlabel="time, over that of the first bar in its group (shorter is faster)", ylim=(row - 1, -1))
    axes.axvline(1, color="black", linewidth=0.5)
    legend = dict(zip(*axes.get_legend_handles_labels()[::-1]))
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=120)


def write(results, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(json.dumps(results, indent=1))
    (folder / "results.md").write_text(table(results))
    chart(results, folder / "results.png")
