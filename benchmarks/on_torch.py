"""The same benchmarks by hand in PyTorch, from the same weights."""

import itertools
import runpy

import common
import torch
import torch.nn.functional as F


class Weights:
    """Hands out parameters in the order in which Gluon lists them."""

    def __init__(self):
        self.learned, self._numbers = [], itertools.count()

    def __call__(self, name, *shape):
        tensor = torch.as_tensor(common.weight(next(self._numbers), name, shape))
        if not name.startswith("running"):
            self.learned.append(tensor := torch.nn.Parameter(tensor))
        return tensor

    def dense(self, inputs, outputs):
        weight, bias = self("weight", outputs, inputs), self("bias", outputs)
        return lambda x: F.linear(x, weight, bias)

    def conv(self, inputs, outputs, size, stride=1, pad=0, bias=False):
        weight, bias = self("weight", outputs, inputs, size, size), self("bias", outputs) if bias else None
        return lambda x: F.conv2d(x, weight, bias, stride, pad)

    def normed_conv(self, inputs, outputs, size, stride):
        conv = self.conv(inputs, outputs, size, stride, size // 2)
        gamma, beta, mean, var = (self(name, outputs) for name in ("gamma", "beta", "running_mean", "running_var"))
        return lambda x: F.batch_norm(conv(x), mean, var, gamma, beta, True)


def squared(prediction, label):
    return F.mse_loss(prediction, label) / 2


def factorization(new, scale):
    users, items = new("weight", common.USERS, common.FACTORS), new("weight", common.ITEMS, common.FACTORS)
    return lambda user, item, score: squared((F.embedding(user, users) * F.embedding(item, items)).sum(1), score)


def mlp(new, scale):
    first, second, third = new.dense(784, 256), new.dense(256, 256), new.dense(256, 10)
    return lambda x, label: F.cross_entropy(third(second(first(x).relu()).relu()), label)


def cell_weights(new, gates):
    units = common.GRU_UNITS
    return [new("weight", gates * units, units) for _ in range(2)] + [new("bias", gates * units) for _ in range(2)]


def gru(new, scale):
    weights = cell_weights(new, 3)

    def loss(x, label):
        state = torch.zeros_like(label)
        for row in x.unbind():
            state = torch.gru_cell(row, state, *weights)
        return squared(state, label)

    return loss


def lstm(new, scale):
    weights = cell_weights(new, 4)

    def loss(x, label):
        states = torch.zeros_like(label), torch.zeros_like(label)
        for row in x.unbind():
            states = torch.lstm_cell(row, states, *weights)
        return squared(states[0], label)

    return loss


def poisson(new, scale):
    weight = new("weight", 9963 * scale, 128)

    def loss(counts):
        rate = F.softplus(weight)
        return (rate - rate.log() * counts).sum(1).mean()

    return loss


def resnet18(new, scale):
    stem, blocks, inputs = new.conv(3, 64, 3, pad=1), [], 64
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // inputs
        body = new.normed_conv(inputs, outputs, 3, stride), new.normed_conv(outputs, outputs, 3, 1)
        blocks.append((*body, new.normed_conv(inputs, outputs, 1, stride) if stride > 1 else lambda x: x))
        inputs = outputs
    head = new.dense(512, 10)

    def loss(x, label):
        x = stem(x)
        for first, second, shortcut in blocks:
            x = (second(first(x).relu()) + shortcut(x)).relu()
        return F.cross_entropy(head(x.mean((2, 3))), label)

    return loss


def attention(new, scale):
    project, gamma, beta = new.dense(128, 384), new("gamma", 128), new("beta", 128)
    widen, narrow = new.dense(128, 512), new.dense(512, 128)

    def loss(x, label):
        query, key, value = project(x).unflatten(2, (4, -1)).transpose(1, 2).chunk(3, dim=3)
        mixed = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        x = F.layer_norm(x + mixed, (128,), gamma, beta)
        return squared(x + narrow(widen(x).relu()), label)

    return loss


def lenet(new, scale):
    convs = new.conv(1, 16, 5, bias=True), new.conv(16, 32, 5, bias=True)
    hidden, head = new.dense(512, 128), new.dense(128, 10)

    def loss(x, label):
        for conv in convs:
            x = F.max_pool2d(conv(x).relu(), 2)
        return F.cross_entropy(head(hidden(x.flatten(1)).relu()), label)

    return loss


INDICES = {"factorization": (0, 1), "mlp": (1,), "resnet18": (1,), "lenet": (1,)}


def training(work, mode, scale=1):
    weights = Weights()
    loss = globals()[work](weights, scale)
    if mode == "compile":
        loss = torch.compile(loss)
    elif mode == "distributed":
        module = torch.nn.Module()
        module.weights, module.forward = torch.nn.ParameterList(weights.learned), loss
        loss = torch.nn.parallel.DistributedDataParallel(module, gradient_as_bucket_view=True)
    inputs = [torch.as_tensor(each) for each in common.batch(work, scale)]
    for position in INDICES.get(work, ()):
        inputs[position] = inputs[position].long()
    kind = torch.optim.Adam if work == "factorization" else torch.optim.SGD
    optimizer = kind(weights.learned, common.LEARNING_RATE, fused=True)

    def step():
        optimizer.zero_grad()
        value = loss(*inputs)
        value.backward()
        optimizer.step()
        return value.item()

    return step


def chain(mode):
    a, b = torch.from_numpy(common.normal(8, 8)), torch.from_numpy(common.normal(8, 8, seed=1))

    def step():
        x = a
        for _ in range(common.CHAIN_LENGTH // 4):
            x = torch.tanh((x + b) * 0.5 - a)
        return x.numpy()

    return step


def add(mode):
    a, b = torch.from_numpy(common.normal(8, 8)), torch.from_numpy(common.normal(8, 8, seed=1))

    def step():
        for _ in range(common.CHAIN_LENGTH):
            total = a + b
        return total.numpy()

    return step


def written(path, model, shapes, trains):
    """One of the models of written.py, from the PyTorch source that reglue wrote for it."""
    net = runpy.run_path(path)["load"]().train(trains)
    inputs = [torch.from_numpy(common.model_input(model, shape)) for shape in shapes]
    if not trains:
        return torch.no_grad()(lambda: [net(x).numpy() for x in inputs][-1])
    name, settings = common.optimizer_of(model)
    kind, learned = (
        {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[name],
        [p for p in net.parameters() if p.requires_grad],
    )
    optimizer = kind(learned, settings.pop("learning_rate"), **settings, fused=True)
    label = torch.from_numpy(common.model_labels(model, shapes[0])).long().flatten()

    def step():
        optimizer.zero_grad()
        scores = net(*inputs)
        F.cross_entropy(scores.flatten(0, -2), label).backward()
        optimizer.step()
        return scores[0].detach().numpy()

    return step
