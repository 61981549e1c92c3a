"""What every contender shares. It needs only NumPy, so that the real MXNet's environment can import it."""

import os

import numpy as np

USERS, ITEMS, FACTORS = 944, 1683, 64
GRU_UNITS, GRU_STEPS = 128, 35
LEARNING_RATE = 0.01
CHAIN_LENGTH = 100
PICTURES = 512
WORDS = 5000


def threads():
    return int(os.environ["OMP_NUM_THREADS"])


def normal(*shape, seed=0):
    return np.random.RandomState(seed).standard_normal(shape).astype("float32")


def labels(count, classes, seed=0):
    return np.random.RandomState(seed).randint(classes, size=count).astype("float32")


def weight(number, name, shape):
    """The starting value of a model's ``number``-th parameter."""
    if name.endswith(("gamma", "var")):
        return np.ones(shape, "float32")
    if len(shape) == 1:
        return np.zeros(shape, "float32")
    return normal(*shape, seed=number) / np.float32(np.sqrt(np.prod(shape[1:])))


def batch(work, scale=1):
    """The inputs of a training step, labels last. ``scale`` multiplies the batch size."""
    return {
        "factorization": lambda n: [labels(128 * n, USERS), labels(128 * n, ITEMS, 1), 1 + labels(128 * n, 5, 2)],
        "mlp": lambda n: [normal(128 * n, 784), labels(128 * n, 10)],
        "gru": lambda n: [normal(GRU_STEPS, 32 * n, GRU_UNITS), normal(32 * n, GRU_UNITS, seed=1)],
        "poisson": lambda n: [labels(9963 * n, 5)[:, None]],
        "resnet18": lambda n: [normal(16 * n, 3, 32, 32), labels(16 * n, 10)],
        "lstm": lambda n: [normal(GRU_STEPS, 32 * n, GRU_UNITS), normal(32 * n, GRU_UNITS, seed=1)],
        "attention": lambda n: [normal(16 * n, 48, 128), normal(16 * n, 48, 128, seed=1)],
        "lenet": lambda n: [normal(64 * n, 1, 28, 28), labels(64 * n, 10)],
    }[work](scale)


def images(count):
    return normal(count, 3, 224, 224)


def model_input(model, shape):
    return labels(np.prod(shape), WORDS).reshape(shape) if model in ("lstm", "gru") else normal(*shape)


def model_labels(model, shape):
    return labels(np.prod(shape), WORDS, 1).reshape(shape) if model in ("lstm", "gru") else labels(shape[0], 10)


def optimizer_of(model):
    return (
        ("adam", {"learning_rate": 1e-7}) if model == "encoder" else ("sgd", {"learning_rate": 1e-6, "momentum": 0.9})
    )
