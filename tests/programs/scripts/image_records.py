"""Pack PNG images into RecordIO, read them back through three pipelines and train on one of them."""

import argparse
import json
import os
import struct
import tempfile
import zlib

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.gluon.data.vision import ImageRecordDataset, transforms

COUNT, CLASSES, CROP, BATCH = 14, 3, 12, 4
MEAN, STD = (0.45, 0.4, 0.35), (0.25, 0.2, 0.3)


def encode_png(pixels):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    height, width, _ = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def pack_images(rng, index_path, record_path):
    """The class of an image is its brightest channel. Sizes vary."""
    writer = mx.recordio.MXIndexedRecordIO(index_path, record_path, "w")
    images = []
    for key in range(COUNT):
        pixels = rng.randint(0, 170, size=(16 + key % 2, 20 - key % 3, 3)).astype("uint8")
        pixels[..., key % CLASSES] += 80
        header = mx.recordio.IRHeader(flag=0, label=float(key % CLASSES), id=key, id2=0)
        writer.write_idx(key, mx.recordio.pack(header, encode_png(pixels)))
        images.append(pixels)
    writer.close()
    return images


def describe(iterator):
    """Return the labels, the padding and one pixel for every batch of a data iterator."""
    return [[listed(batch.label[0]), batch.pad, listed(batch.data[0][0, :, 2, 5])] for batch in iterator]


def train(loader, rng, eager):
    net = nn.HybridSequential()
    with net.name_scope():
        net.add(nn.Conv2D(5, 3, strides=2), nn.ELU(), nn.GlobalAvgPool2D(), nn.Dense(CLASSES))
    net.initialize()
    if not eager:
        net.hybridize()
    net(nd.zeros((1, 3, CROP, CROP)))  # settles the deferred shapes
    seed_parameters(net.collect_params(), rng)
    trainer = gluon.Trainer(net.collect_params(), "adagrad", {"learning_rate": 0.05, "wd": 0.01})
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    losses = []
    for _ in range(2):
        for images, labels in loader:
            with autograd.record():
                loss = cross_entropy(net(images), labels.astype("float32"))
            loss.backward()
            trainer.step(images.shape[0])
            losses.append(loss.mean().asscalar())
    return net, losses


def seed_parameters(params, rng):
    """Draw every parameter from ``rng``, in name order."""
    for _, param in sorted(params.items()):
        scale = np.prod(param.shape[1:]) ** -0.5 if len(param.shape) > 1 else 0.1
        param.set_data(nd.array(rng.normal(0, scale, param.shape)))


def listed(values):
    values = values.asnumpy() if isinstance(values, nd.NDArray) else values
    return np.asarray(values, dtype="float64").round(6).tolist()


def main(eager):
    rng = np.random.RandomState(12)
    with tempfile.TemporaryDirectory() as folder:
        index_path, record_path = os.path.join(folder, "train.idx"), os.path.join(folder, "train.rec")
        originals = pack_images(rng, index_path, record_path)

        reader = mx.recordio.MXIndexedRecordIO(index_path, record_path, "r")
        header, payload = mx.recordio.unpack(reader.read_idx(5))
        reader.close()
        decoded = mx.image.imdecode(payload)

        dataset = ImageRecordDataset(record_path)
        prepare = transforms.Compose(
            [transforms.CenterCrop(CROP), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
        )
        loader = gluon.data.DataLoader(dataset.transform_first(prepare), batch_size=BATCH, last_batch="rollover")
        net, losses = train(loader, rng, eager)

        shape, mean, std = (3, CROP, CROP), np.array(MEAN) * 255, np.array(STD) * 255
        python_iterator = mx.image.ImageIter(
            BATCH, shape, path_imgrec=record_path, path_imgidx=index_path, shuffle=False, mean=mean, std=std
        )
        native_iterator = mx.io.ImageRecordIter(
            path_imgrec=record_path, data_shape=shape, batch_size=BATCH, preprocess_threads=1, mean_r=100, scale=0.01
        )
        python_batches, native_batches = describe(python_iterator), describe(native_iterator)

    enlarged = transforms.Resize((2 * decoded.shape[1], 2 * decoded.shape[0]), interpolation=0)(decoded)
    shrunk = mx.image.resize_short(decoded.astype("float32"), 14, interp=1)
    return {
        "header": [header.flag, header.label, header.id],
        "decoded": [decoded.shape, np.dtype(decoded.dtype).name, bool((decoded.asnumpy() == originals[5]).all())],
        "dataset_size": len(dataset),
        "losses": listed(losses),
        "logits": listed(net(prepare(decoded).expand_dims(0))),
        "image_iter": python_batches,
        "image_record_iter": native_batches,
        "enlarged": [enlarged.shape, enlarged[7, 9].asnumpy().tolist()],
        "shrunk": [shrunk.shape, listed(shrunk[6, 3]), listed(shrunk.mean(axis=(0, 1)))],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eager", action="store_true", help="do not hybridize")
    print(json.dumps(main(parser.parse_args().eager)))
