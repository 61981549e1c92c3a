"""What each subcommand takes."""

import argparse
import re
from typing import Any, NoReturn

import reglue
from reglue.cli import tool_arguments

_STATUSES = "Exit status: 0 done, 1 the work failed, 2 the command line is wrong, 3 a check did not pass."
_MODEL = "a -symbol.json file or its prefix, a folder, a model.tar.gz or a .mar"
_SAMPLES = "a .npy of samples, a .rec of images or a folder of them; for several inputs, a .npz by name"


class _CommandParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def _input(text: str) -> tuple[str, tuple[int, ...], str | None]:
    found = re.fullmatch(r"(.+)=[(\[]?([1-9]\d*(?:\s*[,x]\s*[1-9]\d*)*),?[)\]]?(?::(\w+))?", text.strip())
    if found is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not like data=1,3,224,224 or words=1,128:int32")
    return found[1], tuple(map(int, re.split("[,x]", found[2]))), found[3]


def _axes(text: str) -> tuple[str, tuple[int, ...]]:
    if (found := re.fullmatch(r"(.+)=(\d+(?:,\d+)*)", text.replace(", ", ",").strip())) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not like data=2,3")
    return found[1], tuple(map(int, found[2].split(",")))


def _tolerance(text: str) -> float:
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|inf", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")
    return float(text)


def _numbers(text: str) -> list[float]:
    try:
        return [float(each) for each in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 123.68,116.78,103.94") from None


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def parser() -> argparse.ArgumentParser:
    top = _CommandParser(
        prog="reglue", description="Run MXNet programs, and work with MXNet model files.", epilog=_STATUSES
    )
    top.add_argument("--version", action="version", version=f"reglue {reglue.__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str, model: str | None = _MODEL) -> Any:
        each = commands.add_parser(name, help=about, description=about, epilog=_STATUSES)
        each.add_argument("--json", action="store_true", help="print JSON instead of text")
        if model:
            each.add_argument("model", metavar="MODEL", help=model)
            each.add_argument("--params", metavar="FILE", help="the weights (default: the latest beside the model)")
            about = "an input, such as data=1,3,224,224 or words=1,128:int32; repeat it for each"
            each.add_argument("--input", type=_input, action="append", default=[], metavar="NAME=SHAPE", help=about)
            about = "end the graph at this layer; it may be repeated"
            each.add_argument("--output", action="append", default=[], metavar="LAYER", help=about)
            about = "run this Python file first, to register custom operators"
            each.add_argument("--import", dest="imports", action="append", default=[], metavar="FILE", help=about)
        return each

    def pixels(each: Any) -> None:
        each.add_argument("--mean", type=_numbers, metavar="R,G,B", help="subtract this from pixels of 0 to 255")
        each.add_argument("--std", type=_numbers, metavar="R,G,B", help="then divide them by this")

    def checking(each: Any) -> None:
        about = "the largest error that passes, relative to an output's largest value"
        each.add_argument("--tolerance", type=_tolerance, help=f"{about} (default: 0.0001; float16 0.02; int8 0.05)")
        each.add_argument("--samples", metavar="PATH", help=f"check on these, not on random inputs: {_SAMPLES}")
        pixels(each)

    about = "run an old script, with what Python and NumPy have removed put back"
    run = commands.add_parser("run", help=about, description=about)
    run.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is a module, as with python -m")
    run.add_argument("--gpu-as-cpu", action="store_true", help="mx.gpu(i) is mx.cpu(i), for a machine without a GPU")
    run.add_argument("line", nargs=argparse.PARSER, metavar="SCRIPT", help="the script, and then its own arguments")

    about = "show a model's inputs, outputs, layers, parameters and FLOPs, and what blocks each way out"
    inspect = command("inspect", about, f"{_MODEL}; or a lone .params or .rec file")
    inspect.add_argument("--html", metavar="FILE", help="also draw the graph, in one self-contained page")

    convert = command("convert", "write a model in another format, and check the result against the original")
    convert.add_argument(
        "out", metavar="OUT", help="a .py, .onnx or .pt2 file; or .safetensors or .npz, for the weights"
    )
    convert.add_argument("--fixed-batch", action="store_true", help="take only the batch size of --input")
    about = "further axes that take any size, such as data=2,3; it may be repeated"
    convert.add_argument("--dynamic", type=_axes, action="append", metavar="NAME=AXES", help=about)
    convert.add_argument("--opset", type=int, help="for .onnx: from 11 up (default: 17)")
    convert.add_argument(
        "--float16", action="store_true", help="for .onnx: layers in float16, inputs and outputs as they are"
    )
    checking(convert)

    optimize = command("optimize", "write a checkpoint for prediction, with its batch norms folded and no dead work")
    optimize.add_argument("out", metavar="OUT", help="the prefix of the new files")
    checking(optimize)

    quantize = command("quantize", "write an int8 checkpoint, and report each layer's error")
    quantize.add_argument("out", metavar="OUT", help="the prefix of the new files")
    quantize.add_argument("--calibration", metavar="PATH", required=True, help=_SAMPLES)
    quantize.add_argument("--mode", choices=["naive", "entropy"], default="naive", help="(default: %(default)s)")
    quantize.add_argument("--samples", type=_count, default=256, help="the most to read (default: %(default)s)")
    quantize.add_argument("--exclude", action="append", default=[], metavar="LAYER", help="keep a layer in float")
    about = "the largest error that passes, as the norm of the difference over that of an output (default: 0.1)"
    quantize.add_argument("--tolerance", type=_tolerance, help=about)
    pixels(quantize)

    bench = command("bench", "time every backend side by side")
    bench.add_argument("--backend", action="append", metavar="NAME", help="time only this one; it may be repeated")
    bench.add_argument("--runs", type=_count, default=30, help="timed calls of each (default: %(default)s)")
    bench.add_argument("--threads", type=_count, help="(default: torch's own choice)")

    tool_arguments.im2rec(command("im2rec", "list images, or pack the lists into RecordIO files", None))
    tool_arguments.index(command("index", "write the .idx of a .rec", None))
    about = "run a training job on several workers, here or over ssh"
    tool_arguments.launch(commands.add_parser("launch", help=about, description=about))

    command("diagnose", "describe this installation for a bug report, without touching the network", None)
    return top
