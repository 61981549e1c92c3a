"""Matrix factorization on MovieLens ratings: u.data, ratings.dat or ratings.csv."""

import argparse
import csv
import json
import math
import re
from pathlib import Path

import numpy as np
from tqdm import trange

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

COLUMNS = ("user", "movie|item", "rating")


class BadRatings(Exception):
    pass


def read_text(path):
    try:
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise BadRatings(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadRatings(f"{path} is not Unicode text. Save it as UTF-8") from None


def split(line):
    """The three MovieLens files use a tab, '::' and a comma. Spreadsheets add semicolons and quotes."""
    line = line.replace("::", "\t")
    separator = next((each for each in "\t;," if each in line), " ")
    return [field.strip() for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def columns_named(fields):
    """Return where user, movie and rating stand, if these fields are a header."""
    found = [[i for i, field in enumerate(fields) if re.match(name, field, re.IGNORECASE)] for name in COLUMNS]
    return [places[0] for places in found] if all(found) else None


def read_ratings(path):
    """Return rows of user, movie and rating."""
    rows, columns = [], None
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip(" \t,;"):
            continue
        try:
            fields = split(line.strip(" "))
            if columns is None and (columns := columns_named(fields)):
                continue
            columns = columns or [0, 1, 2]
            user, movie, rating = (fields[column] for column in columns)
            rows.append((int(user), int(movie), float(rating.replace(",", "."))))
            if not math.isfinite(rows[-1][2]):
                raise ValueError
        except (IndexError, ValueError, csv.Error):
            raise BadRatings(f"{path}, line {number}: expected a user, a movie and a rating: {line!r:.80}") from None
    if len(rows) < 2:
        raise BadRatings(f"{path} has {len(rows)} ratings, which is too few to train and test on")
    return np.array(rows)


def generate_ratings(users=300, movies=400, count=30_000):
    random = np.random.RandomState(0)
    user, movie = random.randint(users, size=count), random.randint(movies, size=count)
    taste = (random.randn(users, 4)[user] * random.randn(movies, 4)[movie]).sum(1)
    return np.stack([user, movie, np.clip(3.3 + taste / 2 + random.randn(count) / 4, 1, 5).round()], axis=1)


class MatrixFactorization(gluon.HybridBlock):
    """Predicts how far a rating is from the mean."""

    def __init__(self, users, movies, factors):
        super().__init__()
        with self.name_scope():
            self.users, self.user_bias = nn.Embedding(users, factors), nn.Embedding(users, 1)
            self.movies, self.movie_bias = nn.Embedding(movies, factors), nn.Embedding(movies, 1)

    def hybrid_forward(self, F, user, movie):
        biases = self.user_bias(user) + self.movie_bias(movie)
        return (self.users(user) * self.movies(movie)).sum(axis=1) + biases[:, 0]


def fit(ratings, factors, epochs):
    """Train on nine tenths. Return the RMSE on the rest, and that of always guessing the mean."""
    ratings = np.random.RandomState(0).permutation(ratings)
    user, movie = (np.unique(ratings[:, column], return_inverse=True)[1].astype("int32") for column in (0, 1))
    held_out = max(len(ratings) // 10, 1)
    score = (ratings[:, 2] - ratings[held_out:, 2].mean()).astype("float32")
    dataset = gluon.data.ArrayDataset(user[held_out:], movie[held_out:], score[held_out:])
    loader = gluon.data.DataLoader(dataset, batch_size=512, shuffle=True)

    net = MatrixFactorization(user.max() + 1, movie.max() + 1, factors)
    net.initialize(mx.init.Normal(0.05))
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.01, "wd": 1e-4})
    squared_error = gluon.loss.L2Loss()
    for _ in trange(epochs, desc="training", unit="epoch"):
        for users, movies, scores in loader:
            with autograd.record():
                loss = squared_error(net(users, movies), scores)
            loss.backward()
            trainer.step(len(scores))

    predicted = net(*(nd.array(each[:held_out], dtype="int32") for each in (user, movie))).asnumpy()
    return [float(np.sqrt(np.mean((guess - score[:held_out]) ** 2))) for guess in (predicted, 0)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", nargs="?", type=Path, help="a MovieLens file; without one, ratings are generated")
    parser.add_argument("--factors", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()
    if min(args.factors, args.epochs) < 1:
        parser.error("--factors and --epochs must be at least 1")
    try:
        ratings = generate_ratings() if args.ratings is None else read_ratings(args.ratings)
    except BadRatings as error:
        raise SystemExit(f"error: {error}") from None
    source = "generated, since no file was named" if args.ratings is None else "read"
    users, movies = (len(np.unique(ratings[:, column])) for column in (0, 1))
    print(f"{len(ratings)} ratings {source}: {users} users, {movies} movies, mean {ratings[:, 2].mean():.3f}")

    mx.random.seed(0)
    np.random.seed(0)
    error, baseline = fit(ratings, args.factors, args.epochs)
    print(f"test RMSE: {error:.3f} (always guessing the mean: {baseline:.3f})")


if __name__ == "__main__":
    main()
