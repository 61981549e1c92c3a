"""Pretrained models and corpora, from a repository on the loopback interface."""

import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon import utils
from mxnet.gluon.contrib.data.text import WikiText2
from mxnet.gluon.model_zoo import model_store, vision


class Repository(HTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=folder))
        self.folder, self.url, self.requests, self.failures = folder, f"http://127.0.0.1:{self.server_port}", [], 0

    def publish(self, path, members):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(self.folder / path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if len(self.server.requests) <= self.server.failures:
            self.send_error(503)
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def repository(tmp_path, monkeypatch):
    with Repository(tmp_path / "repository") as server:
        monkeypatch.setenv("MXNET_GLUON_REPO", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def sha1(content):
    return hashlib.sha1(content).hexdigest()


@pytest.fixture
def stem(monkeypatch):
    """The file name of an AlexNet whose parameters are the bytes b"sound"."""
    monkeypatch.setitem(model_store._model_sha1, "alexnet", sha1(b"sound"))
    return f"alexnet-{sha1(b'sound')[:8]}"


def test_pretrained_model_is_fetched_once(repository, tmp_path, monkeypatch, capsys):
    net, image = vision.mobilenet0_25(classes=3), mx.nd.ones((1, 3, 32, 32))
    net.initialize(mx.init.Xavier())
    want = net(image).asnumpy()
    net.save_parameters(tmp_path / "trained")
    content = (tmp_path / "trained").read_bytes()
    monkeypatch.setitem(model_store._model_sha1, "mobilenet0.25", sha1(content))
    stem = f"mobilenet0.25-{sha1(content)[:8]}"
    repository.publish(f"gluon/models/{stem}.zip", {f"{stem}.params": content})
    for _ in range(2):
        loaded = vision.get_model("mobilenet0.25", pretrained=True, root=tmp_path / "cache", classes=3)
        np.testing.assert_array_equal(loaded(image).asnumpy(), want)
    assert repository.requests == [f"/gluon/models/{stem}.zip"]
    assert "100%" in capsys.readouterr().err
    assert [file.name for file in (tmp_path / "cache").iterdir()] == [f"{stem}.params"]
    model_store.purge(tmp_path / "cache")
    assert not any((tmp_path / "cache").iterdir())


def test_damaged_cache_is_replaced(repository, stem, tmp_path):
    repository.publish(f"gluon/models/{stem}.zip", {f"{stem}.params": b"sound"})
    (tmp_path / f"{stem}.params").write_bytes(b"soun")
    model_store.get_model_file("alexnet", tmp_path)
    assert (tmp_path / f"{stem}.params").read_bytes() == b"sound"


def test_wrong_checksum_leaves_nothing_behind(repository, stem, tmp_path):
    repository.publish(f"gluon/models/{stem}.zip", {f"{stem}.params": b"other"})
    with pytest.raises(mx.MXNetError, match="checksum"):
        model_store.get_model_file("alexnet", tmp_path / "cache")
    assert not any((tmp_path / "cache").iterdir())


def test_offline_error_says_where_to_put_the_file(repository, stem, tmp_path):
    repository.shutdown()
    repository.server_close()
    with pytest.raises(mx.MXNetError, match=rf"(?s)refused.*Put {stem}\.params.*MXNET_GLUON_REPO"):
        model_store.get_model_file("alexnet", tmp_path)


def test_download_retries_only_what_may_pass(repository, tmp_path):
    repository.publish("a.zip", {})
    repository.failures = 2
    assert utils.download(f"{repository.url}/a.zip", tmp_path, retries=2) == str(tmp_path / "a.zip")
    with pytest.raises(OSError, match="Could not download"):
        utils.download(f"{repository.url}/b.zip", tmp_path)
    assert repository.requests == ["/a.zip"] * 3 + ["/b.zip"]


def test_wikitext_pairs_tokens_with_their_successors(repository, tmp_path, monkeypatch):
    text = b" b a b \n\n c b a \n"
    monkeypatch.setitem(WikiText2._sha1, "test", sha1(text))
    repository.publish("gluon/dataset/wikitext-2/wikitext-2-v1.zip", {"wikitext-2/wiki.test.tokens": text})
    corpus = WikiText2(tmp_path / "cache", "test", seq_len=3)
    assert corpus.vocabulary.idx_to_token == ["<unk>", "<eos>", "b", "a", "c"]
    assert len(corpus) == 2
    assert [part.asnumpy().tolist() for part in corpus[1]] == [[1, 4, 2], [4, 2, 3]]


@pytest.mark.parametrize(
    ("kind", "name", "archive"),
    [
        ("GloVe", "glove.6B.50d.txt", "glove/glove.6B.zip"),
        ("GloVe", "glove.42B.300d.txt", "glove/glove.42B.300d.zip"),
        ("FastText", "wiki.simple.vec", "fasttext/wiki.simple.zip"),
    ],
)
def test_word_vectors_are_fetched_once(repository, tmp_path, monkeypatch, kind, name, archive):
    content = b"sun 1 2\n"
    digests = getattr(mx.contrib.text.embedding, kind).pretrained_file_name_sha1
    monkeypatch.setitem(digests, name, hashlib.sha1(content).hexdigest())
    repository.publish(f"gluon/embeddings/{archive}", {name: content})
    for _ in range(2):
        vectors = mx.contrib.text.embedding.create(kind, pretrained_file_name=name, embedding_root=tmp_path / "cache")
        assert vectors.get_vecs_by_tokens("sun").asnumpy().tolist() == [1, 2]
    assert len(repository.requests) == 1
