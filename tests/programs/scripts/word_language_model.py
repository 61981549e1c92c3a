"""Word language model: a fused two-layer LSTM with tied weights, trained by truncated BPTT."""

import argparse
import json

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn, rnn

VOCAB, WIDTH, BATCH, BPTT, MAX_NORM = 20, 12, 4, 7, 0.22


class LanguageModel(gluon.HybridBlock):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.drop = nn.Dropout(0.0)
            self.encoder = nn.Embedding(VOCAB, WIDTH)
            self.lstm = rnn.LSTM(WIDTH, num_layers=2, input_size=WIDTH)
            self.decoder = nn.Dense(VOCAB, in_units=WIDTH, params=self.encoder.params)

    def hybrid_forward(self, F, words, state):
        output, state = self.lstm(self.drop(self.encoder(words)), state)
        return self.decoder(self.drop(output).reshape((-3, -1))), state

    def begin_state(self, batch_size):
        return self.lstm.begin_state(batch_size=batch_size, func=nd.zeros, ctx=mx.cpu())


def make_corpus(rng, length):
    """Each word is usually followed by one fixed word; rare words are rare."""
    successor = rng.permutation(VOCAB)
    words = [0]
    while len(words) < length:
        words.append(successor[words[-1]] if rng.uniform() < 0.7 else rng.randint(4))
    return nd.array(words)


def windows(corpus):
    """Yield time-major inputs and flat targets. The last window is shorter."""
    columns = corpus.reshape((BATCH, -1)).T
    for start in range(0, len(columns) - 1, BPTT):
        stop = min(start + BPTT, len(columns) - 1)
        yield columns[start:stop], columns[start + 1 : stop + 1].reshape((-1,))


def perplexity(model, corpus):
    metric = mx.metric.Perplexity(ignore_label=None)
    state = model.begin_state(BATCH)
    for words, targets in windows(corpus):
        logits, state = model(words, state)
        metric.update([targets], [logits.softmax()])
    return metric.get()[1]


def seed_parameters(params, rng):
    """Draw every parameter from ``rng``, in name order."""
    for _, param in sorted(params.items()):
        scale = np.prod(param.shape[1:]) ** -0.5 if len(param.shape) > 1 else 0.1
        param.set_data(nd.array(rng.normal(0, scale, param.shape)))


def listed(values):
    values = values.asnumpy() if isinstance(values, nd.NDArray) else values
    return np.asarray(values, dtype="float64").round(6).tolist()


def main(eager):
    rng = np.random.RandomState(2)
    corpus = make_corpus(rng, 200)
    train, valid = corpus[:136], corpus[136:]

    model = LanguageModel()
    model.initialize(mx.init.Xavier())
    params = model.collect_params()
    seed_parameters(params, rng)
    if not eager:
        model.hybridize(static_alloc=True)
    trainer = gluon.Trainer(params, "sgd", {"learning_rate": 2.0, "momentum": 0.6, "wd": 1e-3})
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()

    losses, norms, perplexities = [], [], []
    for _ in range(3):
        state = model.begin_state(BATCH)
        for words, targets in windows(train):
            state = [part.detach() for part in state]
            with autograd.record():
                logits, state = model(words, state)
                loss = cross_entropy(logits, targets) / targets.size
            loss.backward()
            norms.append(gluon.utils.clip_global_norm([p.grad() for p in params.values()], MAX_NORM))
            trainer.step(1)
            losses.append(loss.sum().asscalar())
        perplexities.append(perplexity(model, valid))
        trainer.set_learning_rate(trainer.learning_rate * 0.5)

    logits, (hidden, cell) = model(nd.array([[0], [3], [1]]), model.begin_state(1))
    return {
        "parameters": {name: param.shape for name, param in params.items()},
        "tied": model.decoder.weight is model.encoder.weight,
        "state_shapes": [info["shape"] for info in model.lstm.state_info(BATCH)],
        "losses": listed(losses),
        "gradient_norms": listed(norms),
        "perplexities": listed(perplexities),
        "next_word_log_probabilities": listed(logits[-1].log_softmax()),
        "hidden": listed(hidden[:, 0, :4]),
        "cell": listed(cell[:, 0, :4]),
        "embedding": listed(model.encoder.weight.data()[1]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eager", action="store_true", help="do not hybridize")
    print(json.dumps(main(parser.parse_args().eager)))
