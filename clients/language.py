"""GluonNLP."""

import gluonnlp as nlp
import numpy as np
from harness import differentiated, gradients, noise, ready, scenario, tokens, twice

import mxnet as mx
from mxnet import gluon, nd

WORDS = [
    "the",
    "quick",
    "brown",
    "fox",
    "jumps",
    "over",
    "a",
    "lazy",
    "dog",
    "and",
    "runs",
    "far",
    "away",
    "from",
    "home",
    "today",
]
VOCABULARY = nlp.Vocab(nlp.data.count_tokens(WORDS))
SIZE = len(VOCABULARY)


def trained(net, optimizer, loss):
    """The losses of three steps, and then the weights."""
    trainer, losses = gluon.Trainer(net.collect_params(), optimizer, {"learning_rate": 0.01}), []
    for _ in range(3):
        with mx.autograd.record():
            losses.append(loss().mean())
        losses[-1].backward()
        nlp.utils.clip_grad_global_norm([p for p in net.collect_params().values() if p.grad_req != "null"], 1)
        trainer.step(1, ignore_stale_grad=True)
    return nd.concat(*losses, dim=0)


def encoder():
    return nlp.model.BERTEncoder(num_layers=2, units=16, hidden_size=32, max_length=12, num_heads=2)


@scenario()
def bert(hybridize):
    net = ready(nlp.model.BERTModel(encoder(), SIZE, token_type_vocab_size=2, units=16, embed_size=16), hybridize)
    inputs = tokens(SIZE, 3, 7), tokens(2, 3, 7), nd.array([7, 4, 5]), tokens(4, 3, 2)
    shorter = twice(net, tokens(SIZE, 2, 5), tokens(2, 2, 5), nd.array([5, 3]), tokens(3, 2, 1))
    return {"shorter": shorter, **differentiated(net, *inputs)}


@scenario()
def bert_fine_tuning(hybridize):
    parts = {"use_decoder": False, "use_classifier": False}
    base = nlp.model.BERTModel(encoder(), SIZE, token_type_vocab_size=2, units=16, embed_size=16, **parts)
    net = ready(nlp.model.BERTClassifier(base, num_classes=3), hybridize)
    inputs, loss = (tokens(SIZE, 3, 7), tokens(2, 3, 7), nd.array([7, 4, 5])), gluon.loss.SoftmaxCELoss()
    return {"losses": trained(net, "bertadam", lambda: loss(net(*inputs), nd.arange(3))), "scores": net(*inputs)}


@scenario()
def roberta(hybridize):
    net = ready(nlp.model.RoBERTaModel(encoder(), SIZE, units=16, embed_size=16), hybridize)
    return differentiated(net, tokens(SIZE, 3, 7), nd.array([7, 4, 5]), tokens(4, 3, 2))


def translator(hybridize):
    parts = nlp.model.transformer.get_transformer_encoder_decoder(2, 2, units=16, hidden_size=32)
    net = nlp.model.translation.NMTModel(
        VOCABULARY, VOCABULARY, *parts, embed_size=16, share_embed=True, tie_weights=True
    )
    return ready(net, hybridize)


@scenario()
def transformer(hybridize):
    net, lengths, target = translator(hybridize), nd.array([6, 3]), tokens(SIZE, 2, 6)
    loss, smooth = nlp.loss.MaskedSoftmaxCELoss(sparse_label=False), nlp.loss.LabelSmoothing(units=SIZE)
    loss.hybridize(hybridize)
    inputs = tokens(SIZE, 2, 5), target, nd.array([5, 4]), lengths
    return differentiated(net, *inputs, loss=lambda outputs: loss(outputs[0], smooth(target), lengths))


@scenario()
def transformer_beam_search(hybridize):
    net, lengths = translator(hybridize), nd.array([5, 4])
    states = net.decoder.init_state_from_encoder(net.encode(tokens(SIZE, 2, 5), valid_length=lengths)[0], lengths)

    def step(word, states):
        scores, states, _ = net.decode_step(word, states)
        return scores.log_softmax(), states

    search = nlp.model.BeamSearchSampler(3, step, VOCABULARY["<eos>"], nlp.model.BeamSearchScorer(), 6)
    return {"beams": search(nd.full(2, VOCABULARY["<bos>"]), states)}


LANGUAGE_MODELS = {
    "awd": lambda: nlp.model.AWDRNN("lstm", SIZE, 8, 12, 2, True, 0, 0, 0, 0, 0),
    "awd for training": lambda: nlp.model.train.AWDRNN("lstm", SIZE, 8, 12, 2, True, 0, 0, 0, 0, 0),
    "gru": lambda: nlp.model.StandardRNN("gru", SIZE, 8, 8, 2, 0, True),
    "big": lambda: nlp.model.BigRNN(SIZE, 8, 12, 1, 8),
}


@scenario(*LANGUAGE_MODELS)
def language_model(name, hybridize):
    net = ready(LANGUAGE_MODELS[name](), hybridize)
    return differentiated(net, tokens(SIZE, 5, 2), net.begin_state(batch_size=2, func=nd.zeros))


@scenario()
def weight_drop(hybridize):
    """Dropped weights differ from call to call in training, and are whole in prediction."""
    net = ready(nlp.model.train.AWDRNN("lstm", SIZE, 8, 12, 2, True, 0, 0.5, 0, 0, 0), hybridize)
    inputs, outputs = (tokens(SIZE, 5, 2), net.begin_state(batch_size=2, func=nd.zeros)), []
    for _ in range(3):
        with mx.autograd.record():
            outputs.append(net(*inputs)[0])
        outputs[-1].backward()
    assert (outputs[1] != outputs[2]).sum() > 0 and gradients(net).all()
    return {"prediction": twice(net, *inputs)[0]}


class Step(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        with self.name_scope():
            self.embed, self.cell = gluon.nn.Embedding(SIZE, 8), gluon.rnn.GRUCell(8, input_size=8)
            self.head = gluon.nn.Dense(SIZE, in_units=8)

    def hybrid_forward(self, F, word, states):
        output, states = self.cell(self.embed(word), states)
        return self.head(output).log_softmax(), states


@scenario("loop", "graph")
def beam_search(kind, hybridize):
    step = ready(Step(), hybridize)
    if kind == "loop":
        search = nlp.model.BeamSearchSampler(3, step, eos_id=3, max_length=6)
    else:
        search = nlp.model.HybridBeamSearchSampler(2, 3, step, eos_id=3, max_length=6, vocab_size=SIZE)
        search.hybridize(hybridize)
    return {"beams": twice(search, nd.array([2, 5]), [noise(2, 8)])}


@scenario()
def sampling_the_best(hybridize):
    sampler = nlp.model.SequenceSampler(2, ready(Step(), hybridize), eos_id=3, max_length=5, top_k=1)
    samples, _, lengths = sampler(nd.array([2, 5]), [noise(2, 8)])
    return {"samples": samples, "lengths": lengths}


@scenario()
def elmo(hybridize):
    net = nlp.model.ELMoBiLM("lstmpc", 8, [[1, 4], [2, 4]], 4, 30, 1, "relu", 6, 8, 12, 8, 2, 3, 3)
    states = ready(net, False).begin_state(nd.zeros, batch_size=2)
    for part in (net._elmo_char_encoder,):  # the rest unrolls by a shape, and cannot be hybridized on MXNet
        part.hybridize(hybridize)
    return differentiated(net, tokens(30, 2, 4, 6), states, nd.array([[1, 1, 1, 1], [1, 1, 0, 0]]))


@scenario("dense weights", "sparse weights")
def sampled_softmax(kind, hybridize):
    net = nlp.model.train.BigRNN(SIZE, 8, 12, 1, 8, num_sampled=4, sparse_weight=kind == "sparse weights")
    states = ready(net, hybridize).begin_state(batch_size=2, func=nd.zeros)
    sampled = nd.array([1, 7, 9, 12]), nd.full(4, 0.3), nd.full((5, 2), 0.2)
    trainer, losses = gluon.Trainer(net.collect_params(), "adagrad", {"learning_rate": 0.1}), []
    for _ in range(3):
        with mx.autograd.record():
            scores, _, labels = net(tokens(SIZE, 5, 2), tokens(SIZE - 1, 5, 2), states, sampled)
            losses.append(gluon.loss.SoftmaxCELoss()(scores, labels))
        losses[-1].backward()
        trainer.step(1)
    return {"losses": losses}


@scenario()
def fasttext(hybridize):
    subwords = nlp.vocab.create_subword_function("NGramHashes", ngrams=[3], num_subwords=50)
    net = ready(nlp.model.train.FasttextEmbeddingModel(VOCABULARY.token_to_idx, subwords, 4), hybridize)
    bags = nd.sparse.csr_matrix(([0.5, 0.5, 1], [4, 30, 60], [0, 2, 3]), shape=(2, SIZE + 50))
    return {"losses": trained(net, "groupadagrad", lambda: net(bags).square()), "vectors": net[["fox", "foxes"]]}


@scenario()
def loader_with_workers(hybridize):
    sentences = gluon.data.SimpleDataset([(VOCABULARY[WORDS[:length]], length) for length in range(1, 9)])
    sampler = nlp.data.FixedBucketSampler(list(range(1, 9)), 2, num_buckets=2, num_shards=2)
    batchify = nlp.data.batchify.Tuple(nlp.data.batchify.Pad(pad_val=1), nlp.data.batchify.Stack(np.float32))
    return {
        "batches": list(
            nlp.data.ShardedDataLoader(sentences, batch_sampler=sampler, batchify_fn=batchify, num_workers=2)
        )
    }
