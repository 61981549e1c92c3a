"""Transformer sentence classifier with padded batches, gradient accumulation and warm-up.

One layer writes attention out with ``batch_dot``; the other uses the fused interleaved operators.
"""

import argparse
import json
import math

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

VOCAB, UNITS, HEADS, MAX_LENGTH, CLASSES = 30, 16, 4, 12, 3
BATCH, ACCUMULATE = 6, 2


class PlainAttention(gluon.HybridBlock):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.qkv = nn.Dense(3 * UNITS, flatten=False, use_bias=False, prefix="qkv_")

    def hybrid_forward(self, F, x, lengths):
        query, key, value = (
            part.reshape((0, 0, -4, HEADS, -1)).transpose((0, 2, 1, 3)).reshape((-3, -2))
            for part in F.split(self.qkv(x), num_outputs=3, axis=-1)
        )
        scores = F.batch_dot(F.contrib.div_sqrt_dim(query), key, transpose_b=True)
        steps = F.contrib.arange_like(x, axis=1).reshape((1, 1, -1))
        visible = F.broadcast_lesser(steps, F.repeat(lengths, HEADS).reshape((-1, 1, 1)))
        visible = F.broadcast_like(visible, scores)
        weights = F.softmax(F.where(visible, scores, F.ones_like(scores) * -1e18), axis=-1)
        mixed = F.batch_dot(weights, value).reshape((-4, -1, HEADS, 0, 0))
        return mixed.swapaxes(1, 2).reshape((0, 0, -3)), weights


class FusedAttention(gluon.HybridBlock):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.qkv = nn.Dense(3 * UNITS, flatten=False, use_bias=False, prefix="qkv_")

    def hybrid_forward(self, F, x, lengths):
        qkv = self.qkv(x.swapaxes(0, 1))
        scores = F.contrib.interleaved_matmul_selfatt_qk(qkv, heads=HEADS)
        row_lengths = F.broadcast_like(F.repeat(lengths, HEADS).expand_dims(1), scores, lhs_axes=(1,), rhs_axes=(1,))
        weights = F.softmax(scores, length=row_lengths.astype("int32"), use_length=True, axis=-1)
        return F.contrib.interleaved_matmul_selfatt_valatt(qkv, weights, heads=HEADS).swapaxes(0, 1), weights


class EncoderLayer(gluon.HybridBlock):
    def __init__(self, attention, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.attention = attention()
            self.project = nn.Dense(UNITS, flatten=False)
            self.feed_forward = nn.HybridSequential(prefix="ffn_")
            with self.feed_forward.name_scope():
                self.feed_forward.add(nn.Dense(2 * UNITS, flatten=False), nn.GELU(), nn.Dense(UNITS, flatten=False))
            self.norm1, self.norm2 = nn.LayerNorm(), nn.LayerNorm(epsilon=1e-12)

    def hybrid_forward(self, F, x, lengths):
        mixed, weights = self.attention(x, lengths)
        x = self.norm1(x + self.project(mixed))
        return self.norm2(x + self.feed_forward(x)), weights


class Classifier(gluon.HybridBlock):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        angles = np.arange(MAX_LENGTH)[:, None] / 100 ** (np.arange(0, UNITS, 2) / UNITS)
        with self.name_scope():
            self.positions = self.params.get_constant("positions", np.hstack([np.sin(angles), np.cos(angles)]))
            self.embed = nn.Embedding(VOCAB, UNITS)
            self.layers = nn.HybridSequential()
            self.layers.add(EncoderLayer(PlainAttention), EncoderLayer(FusedAttention))
            self.head = nn.Dense(CLASSES)

    def hybrid_forward(self, F, tokens, lengths, positions):
        x = self.embed(tokens) * math.sqrt(UNITS)
        x = F.broadcast_add(x, F.slice_like(positions.expand_dims(0), x, axes=(1,)))
        attention = []
        for layer in self.layers:
            x, weights = layer(x, lengths)
            attention.append(weights)
        x = F.SequenceMask(x, sequence_length=lengths, use_sequence_length=True, axis=1)
        return self.head(F.broadcast_div(x.sum(axis=1), lengths.reshape((-1, 1)))), attention


def make_batch(rng, width):
    labels = rng.randint(CLASSES, size=BATCH)
    lengths = rng.randint(2, width, size=BATCH)
    tokens = rng.randint(1, 12, size=(BATCH, width)) + 9 * labels[:, None]
    tokens[np.arange(width) >= lengths[:, None]] = 0
    return nd.array(tokens), nd.array(lengths), nd.array(labels)


def seed_parameters(params, rng):
    """Draw every parameter from ``rng``, in name order."""
    for name, param in sorted(params.items()):
        if name.endswith(("gamma", "running_var")):
            value = rng.uniform(0.8, 1.2, param.shape)
        elif len(param.shape) > 1:
            value = rng.normal(0, np.prod(param.shape[1:]) ** -0.5, param.shape)
        else:
            value = rng.normal(0, 0.1, param.shape)
        param.set_data(nd.array(value))


def listed(values):
    values = values.asnumpy() if isinstance(values, nd.NDArray) else values
    return np.asarray(values, dtype="float64").round(6).tolist()


def main(eager):
    rng = np.random.RandomState(3)
    batches = [make_batch(rng, width) for width in (7, 9, 7, 11)]
    net = Classifier(prefix="encoder_")
    net.initialize()
    if not eager:
        net.hybridize()
    net(*batches[0][:2])  # settles the deferred shapes
    trainable = net.collect_params(".*(weight|bias|gamma|beta)$")
    seed_parameters(trainable, rng)
    trainable.setattr("grad_req", "add")
    net.collect_params(".*beta|.*gamma|.*bias").setattr("wd_mult", 0.0)

    schedule = mx.lr_scheduler.CosineScheduler(max_update=7, base_lr=0.04, final_lr=0.004, warmup_steps=2)
    trainer = gluon.Trainer(net.collect_params(), "lamb", {"learning_rate": 0.04, "wd": 0.1, "lr_scheduler": schedule})
    cross_entropy = gluon.loss.SoftmaxCELoss()
    losses, rates = [], []
    for step, (tokens, lengths, labels) in enumerate(batches * 3, 1):
        with autograd.record():
            loss = cross_entropy(net(tokens, lengths)[0], labels).mean()
        loss.backward()
        losses.append(loss.asscalar())
        if step % ACCUMULATE == 0:
            trainer.allreduce_grads()
            gluon.utils.clip_global_norm([param.grad() for param in trainable.values()], 4.0)
            trainer.update(ACCUMULATE)
            trainable.zero_grad()
            rates.append(trainer.learning_rate)

    tokens, lengths, _ = make_batch(rng, 8)
    logits, attention = net(tokens, lengths)
    return {
        "parameters": {name: param.shape for name, param in net.collect_params().items()},
        "losses": listed(losses),
        "learning_rates": listed(rates),
        "logits": listed(logits),
        "attention_shapes": [weights.shape for weights in attention],
        "plain_attention": listed(attention[0][HEADS + 1, 0]),
        "fused_attention": listed(attention[1][HEADS + 1, 0]),
        "last_gamma": listed(net.layers[1].norm2.gamma.data()[:6]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eager", action="store_true", help="do not hybridize")
    print(json.dumps(main(parser.parse_args().eager)))
