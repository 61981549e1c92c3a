import gzip
import multiprocessing
import time

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon import data


@pytest.mark.parametrize("workers", ["none", "threads", "fork", "spawn"])
def test_gathered_batches_equal_stacked_ones(workers, monkeypatch):
    if workers in ("fork", "spawn"):
        monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none: workers)
    arrays = data.ArrayDataset(mx.nd.arange(14).reshape(7, 2), np.arange(7), mx.nd.arange(7, dtype="float16"))
    order = [[6, 0, -2], [3]]
    loader = data.DataLoader(
        arrays, batch_sampler=order, num_workers=int(workers != "none"), thread_pool=workers == "threads"
    )
    for batch, indices in zip(loader, order, strict=True):
        for got, want in zip(batch, data.dataloader.default_batchify_fn([arrays[i] for i in indices]), strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            np.testing.assert_array_equal(got.asnumpy(), want.asnumpy())


def test_workers_draw_different_numbers():
    draws = data.SimpleDataset(range(2)).transform(
        lambda _: np.array([np.random.rand(), mx.nd.random.uniform().asscalar()])
    )
    first, second = data.DataLoader(draws, 1, num_workers=2)
    assert (first != second).asnumpy().all()


def test_a_stuck_worker_times_out():
    with pytest.raises(multiprocessing.TimeoutError, match="raise timeout"):
        list(data.DataLoader(data.SimpleDataset([60]).transform(time.sleep), 1, num_workers=1, timeout=0.2))


def test_published_data_sets_are_read_from_their_folder(tmp_path):
    for name, header, size in (("images-idx3", [0x803, 2, 28, 28], 1568), ("labels-idx1", [0x801, 2], 2)):
        (tmp_path / f"t10k-{name}-ubyte.gz").write_bytes(
            gzip.compress(np.array(header, ">u4").tobytes() + b"\7" * size)
        )
    image, label = data.vision.FashionMNIST(tmp_path, train=False)[1]
    assert (image.shape, image.dtype, label) == ((28, 28, 1), np.uint8, 7)
    (tmp_path / "test.bin").write_bytes(bytes([3, 42, *np.repeat([10, 20, 30], 1024)]))
    image, label = data.vision.CIFAR100(tmp_path, fine_label=True, train=False)[0]
    assert (image[5, 5].asnumpy().tolist(), label) == ([10, 20, 30], 42)


@pytest.fixture
def marked(tmp_path):
    """A record file whose image is black, but for a white box that its label describes."""
    pixels = np.zeros((60, 80, 3), np.uint8)
    pixels[12:36, 40:64] = 255
    with mx.recordio.MXRecordIO(tmp_path / "a.rec", "w") as writer:
        for key in range(16):
            writer.write(mx.recordio.pack_img((0, [2, 5, 0, 0.5, 0.2, 0.8, 0.6], key, 0), pixels, img_fmt=".png"))
    return {"path_imgrec": tmp_path / "a.rec", "batch_size": 16, "data_shape": (3, 64, 64)}


@pytest.mark.parametrize("native", [False, True])
def test_boxes_follow_their_objects(native, marked):
    if native:
        batch = mx.io.ImageDetRecordIter(
            **marked,
            rand_crop_prob=0.7,
            min_crop_scales=0.5,
            rand_pad_prob=0.7,
            max_pad_scale=2,
            rand_mirror_prob=0.5,
            fill_value=0,
        ).next()
    else:
        batch = mx.image.ImageDetIter(**marked, rand_crop=0.7, rand_pad=0.7, rand_mirror=True, pad_val=0).next()
    boxes = batch.label[0].asnumpy().reshape(16, -1)[:, -4:]
    assert len(np.unique(boxes, axis=0)) > 4
    for image, box in zip(batch.data[0].asnumpy(), boxes):
        rows, columns = np.nonzero(image[0] > 127)
        np.testing.assert_allclose([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], box * 64, atol=2)


@pytest.mark.parametrize(
    "settings",
    [
        {"rand_crop": True},
        {"random_resized_crop": True, "min_random_area": 0.2, "min_aspect_ratio": 0.7, "max_aspect_ratio": 1.3},
        {"max_rotate_angle": 30, "max_shear_ratio": 0.1, "min_random_scale": 0.8},
        {"min_crop_size": 20, "max_crop_size": 50},
        {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4},
        {"random_h": 20, "random_s": 40, "random_l": 40},
        {"pca_noise": 0.5},
        {"max_random_contrast": 0.5, "max_random_illumination": 9},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_augmentation_varies_and_follows_its_seed(settings, marked):
    first, second = (
        mx.io.ImageRecordIter(**marked, label_width=7, seed_aug=1, **settings).next().data[0].asnumpy()
        for _ in range(2)
    )
    np.testing.assert_array_equal(first, second)
    assert len(np.unique(first, axis=0)) > 3


def test_a_failed_rewrite_keeps_the_old_records(marked):
    old = marked["path_imgrec"].read_bytes()
    with pytest.raises(ZeroDivisionError), mx.recordio.MXRecordIO(marked["path_imgrec"], "w") as writer:
        writer.write(bytes(1 // 0))
    assert marked["path_imgrec"].read_bytes() == old
