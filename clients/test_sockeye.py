"""Sockeye 1 and 2, unmodified, learn to copy sentences through their own commands. Run by ``make clients``."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

DATA = "--source train --target train --validation-source dev --validation-target dev --output model --use-cpu"
SCHEDULE = """--batch-type sentence --batch-size 32 --max-updates 900 --checkpoint-interval 300 --bucket-width 3
    --optimizer adam --initial-learning-rate 0.003 --decode-and-evaluate 0 --seed 1"""
TRANSFORMER = """--num-layers 1 --num-embed 32 --transformer-model-size 32 --transformer-attention-heads 2
    --transformer-feed-forward-num-hidden 64"""
RECURRENT = "--encoder rnn --decoder rnn --num-layers 1 --num-embed 16 --rnn-num-hidden 32 --rnn-attention-type mlp"


def sentences(count, seed):
    draw = random.Random(seed)
    return [" ".join(draw.choices("0123456789", k=draw.randint(1, 5))) for _ in range(count)]


@pytest.mark.parametrize(
    ("version", "model"), [(1, RECURRENT), (1, TRANSFORMER), (2, TRANSFORMER)], ids=["1-rnn", "1", "2"]
)
def test_learns_to_copy(version, model, tmp_path):
    def run(command):
        # Both versions are the package ``sockeye``, so each is installed in a folder of its own.
        folders = [str(Path(sys.prefix, f"sockeye-{version}")), *filter(None, [os.environ.get("PYTHONPATH")])]
        words = [sys.executable, "-m", "reglue", "run", "-m", *command.split()]
        subprocess.run(words, cwd=tmp_path, env=os.environ | {"PYTHONPATH": os.pathsep.join(folders)}, check=True)

    unseen = sentences(50, 2)
    for name, lines in {"train": sentences(3000, 0), "dev": sentences(50, 1), "test": unseen}.items():
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    run(f"sockeye.train {DATA} {SCHEDULE} {model}")
    run("sockeye.translate --models model --use-cpu --input test --output copies --beam-size 3 --batch-size 10")
    copies = (tmp_path / "copies").read_text().splitlines()
    assert sum(copy == line for copy, line in zip(copies, unseen, strict=True)) >= 45
