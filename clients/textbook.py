"""The mxnet module of d2l, which runs in NumPy mode."""

from d2l import mxnet as d2l
from harness import differentiated, noise, ready, scenario, tokens, twice

from mxnet import gluon, np, npx


def floats(*shape):
    return noise(*shape).as_np_ndarray()


def words(count, *shape):
    return tokens(count, *shape).as_np_ndarray()


class Batches(d2l.DataModule):
    def __init__(self, *arrays):
        super().__init__(num_workers=0)
        self.arrays, self.batch_size = arrays, 2

    def get_dataloader(self, train):
        return self.get_tensorloader(self.arrays, False)


def fitted(model, hybridize, *arrays, clip=0):
    """Train with the book's Trainer, and return the points that it would plot."""
    points = []
    model.board.draw = lambda x, y, label, every_n: points.append(float(y))
    model.hybridize(hybridize)
    d2l.Trainer(max_epochs=2, gradient_clip_val=clip).fit(model, Batches(*arrays))
    return {"points": np.array(points)}


@scenario("from scratch", "concise")
def linear_regression(kind, hybridize):
    npx.set_np()
    model = d2l.LinearRegression(0.1) if kind == "concise" else d2l.LinearRegressionScratch(3, 0.1, sigma=0)
    return fitted(model, hybridize, floats(6, 3), floats(6, 1))


@scenario("softmax", "LeNet")
def classifier(kind, hybridize):
    npx.set_np()
    model = d2l.LeNet() if kind == "LeNet" else d2l.SoftmaxRegression(10, 0.1)
    return fitted(model, hybridize, floats(4, 1, 28, 28), words(10, 4).astype("int32"))


@scenario("from scratch", "RNN", "GRU")
def language_model(kind, hybridize):
    npx.set_np()
    if kind == "from scratch":
        cell = d2l.RNNScratch(7, 5)
        cell.W_xh, cell.W_hh = floats(7, 5), floats(5, 5)
        model = d2l.RNNLMScratch(cell, 7, lr=0.5)
        model.W_hq[:] = floats(5, 7)
        for each in model.get_scratch_params():
            each.attach_grad()
    else:
        model = d2l.RNNLM(d2l.RNN(5) if kind == "RNN" else d2l.GRU(5, 2), 7, lr=0.5)
    if kind == "GRU":  # the book's own keeps the state of one layer only, so this one is just run
        return differentiated(ready(model.rnn.rnn, hybridize), floats(4, 2, 7))
    points = fitted(model, hybridize, words(7, 4, 3), words(7, 4, 3), clip=0.1)
    vocabulary = d2l.Vocab(list("abcdef"))
    return {**points, "text": np.array(vocabulary[list(model.predict("ab", 4, vocabulary))])}


@scenario()
def resnet(hybridize):
    npx.set_np()
    net, x, y = ready(d2l.resnet18(10), hybridize), floats(4, 1, 16, 16), words(10, 4)
    trainer, loss = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1e-3}), gluon.loss.SoftmaxCELoss()
    steps = [d2l.train_batch_ch13(net, x, y, loss, trainer, [d2l.cpu()]) for _ in range(2)]
    return {"steps": steps, "accuracy": d2l.evaluate_accuracy_gpus(net, [(x, y)]), "scores": net(x)}


@scenario()
def resnext_block(hybridize):
    npx.set_np()
    return differentiated(ready(d2l.ResNeXtBlock(8, 2, 1, use_1x1conv=True, strides=2), hybridize), floats(2, 4, 6, 6))


@scenario()
def attention(hybridize):
    npx.set_np()
    net = ready(d2l.AdditiveAttention(8, 0), hybridize)
    result = differentiated(net, floats(2, 3, 5), floats(2, 4, 6), floats(2, 4, 2), np.array([2, 4]))
    return {**result, "weights": net.attention_weights}


@scenario()
def sequence_encoder(hybridize):
    npx.set_np()
    net = d2l.Seq2SeqEncoder(9, 4, 6, 2)
    net.hybridize(hybridize)
    loss = d2l.MaskedSoftmaxCELoss()
    return differentiated(net, words(9, 3, 3), loss=lambda y: loss(y[0], words(6, 3, 3), np.array([3, 1, 2])))


@scenario()
def transformer_encoder(hybridize):
    npx.set_np()
    net = d2l.TransformerEncoder(9, 8, 16, 2, 2, 0)
    net.hybridize(hybridize)
    return differentiated(net, words(9, 2, 5), np.array([5, 3]), loss=lambda y: (y * floats(2, 5, 8)).sum())


@scenario()
def bert(hybridize):
    npx.set_np()
    net = ready(d2l.BERTModel(9, 8, 16, 2, 2, 0, max_len=6), hybridize)
    return differentiated(net, words(9, 2, 5), words(2, 2, 5), np.array([5, 3]), words(3, 2, 2))


@scenario()
def anchors(hybridize):
    npx.set_np()
    boxes = d2l.multibox_prior(floats(1, 3, 3, 4), sizes=[0.7, 0.4], ratios=[1, 2])
    targets = d2l.multibox_target(boxes, np.array([[[0, 0.1, 0.08, 0.52, 0.92], [1, 0.55, 0.2, 0.9, 0.88]]]))
    found = twice(d2l.multibox_detection, npx.softmax(floats(1, 3, 36), axis=1), floats(1, 144), boxes)
    return {"boxes": boxes, "targets": targets, "found": found}


@scenario()
def adversarial_steps(hybridize):
    npx.set_np()
    maker, judge = ready(gluon.nn.Dense(2), hybridize), ready(gluon.nn.Dense(1), hybridize)
    loss, real, seeds = gluon.loss.SigmoidBCELoss(), floats(4, 2), floats(4, 3)
    first, second = (gluon.Trainer(net.collect_params(), "adam") for net in (judge, maker))
    steps = [
        (d2l.update_D(real, seeds, judge, maker, loss, first), d2l.update_G(seeds, judge, maker, loss, second))
        for _ in range(2)
    ]
    return {"losses": steps}
