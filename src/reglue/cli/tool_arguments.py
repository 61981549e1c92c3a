"""What ``im2rec``, ``index`` and ``launch`` take: the flags of the tools that came with MXNet."""

import argparse
from collections.abc import Callable
from typing import Any


def _within(kind: type, low: float, high: float | None = None) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        value = kind(text)
        if not (value >= low and (high is None or value <= high)):
            wanted = f"at least {low}" if high is None else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"it must be {wanted}, not {text}")
        return value

    return number


def _assignment(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not (colon and name.isidentifier()):
        raise argparse.ArgumentTypeError(f"{text!r} is not like OMP_NUM_THREADS:3")
    return name, value


def im2rec(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prefix", metavar="PREFIX", help="how the names of the lists begin; or a folder of lists")
    parser.add_argument("root", metavar="ROOT", help="the folder of the images")

    add = parser.add_argument_group("listing").add_argument
    add("--list", action="store_true", help="write PREFIX.lst, instead of packing each PREFIX*.lst")
    add("--exts", nargs="+", default=[".jpeg", ".jpg", ".png"], metavar="EXT", help="(default: .jpeg .jpg .png)")
    add("--recursive", action="store_true", help="search the subfolders too, and give each a label of its own")
    add("--no-shuffle", dest="shuffle", action="store_false", help="keep the order of the names")
    add("--chunks", type=_within(int, 1), default=1, metavar="N", help="cut the list into PREFIX_0.lst and so on")
    add("--train-ratio", type=_within(float, 0, 1), default=1.0, metavar="R", help="the share for PREFIX_train.lst")
    about = "the share for PREFIX_test.lst; what both leave goes to PREFIX_val.lst"
    add("--test-ratio", type=_within(float, 0, 1), default=0.0, metavar="R", help=about)

    add = parser.add_argument_group("packing").add_argument
    add("--pass-through", action="store_true", help="store each file's bytes, without decoding them")
    add("--center-crop", action="store_true", help="cut each image to the square at its centre")
    add("--resize", type=_within(int, 0), default=0, metavar="PIXELS", help="scale the shorter side to this")
    add("--color", type=int, choices=[-1, 0, 1], default=1, help="1 for colour (default), 0 for grey, -1 as stored")
    add("--encoding", choices=[".jpg", ".png"], default=".jpg", help="(default: %(default)s)")
    add("--quality", type=_within(int, 0, 100), default=95, help="of JPEG (default: 95); or PNG's compression, up to 9")
    add("--pack-label", action="store_true", help="store all the labels of a line, not only the first")
    add("--num-thread", type=_within(int, 0), default=1, metavar="N", help="images to work on at once (default: 1)")


def index(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("record", metavar="REC", help="a RecordIO file")
    parser.add_argument("index", metavar="IDX", nargs="?", help="the file to write (default: REC, ending in .idx)")
    about = "key each image by the id in its header, as im2rec does, instead of numbering the records from 0"
    parser.add_argument("--ids", action="store_true", help=about)


def launch(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-n", "--num-workers", type=_within(int, 1), required=True, metavar="N", help="how many processes train")
    add("--launcher", choices=["local", "ssh", "mpi", "sge", "yarn"], default="ssh", help="local, or ssh (default)")
    add("-H", "--hostfile", metavar="FILE", help="for ssh: a line for each machine, as [USER@]HOST[:PORT] [slots=N]")
    add("--sync-dst-dir", metavar="FOLDER", help="for ssh: copy the current folder there with rsync, and work in it")
    add("--env", action="append", default=[], metavar="NAME", help="pass this variable on to the other machines")
    add("--env-worker", type=_assignment, action="append", default=[], metavar="NAME:VALUE", help="set a variable")
    about = "only warns, since there are no parameter servers"
    add("-s", "--num-servers", type=int, metavar="N", help=about)
    add("--env-server", action="append", metavar="NAME:VALUE", help=about)
    add("--p3", action="store_true", help=about)
    add("line", nargs=argparse.PARSER, metavar="COMMAND", help="what each worker runs, such as python train.py")
