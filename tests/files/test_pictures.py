"""Pictures are decoded as MXNet 1.9.1 decoded them."""

import struct
import warnings

import cv2
import numpy as np
import pytest

import mxnet as mx

PIXELS = np.tile(np.repeat(np.uint8([0, 255]), 16)[None, :, None], (96, 1, 3))  # black on the left, white on the right
JPEG = cv2.imencode(".jpg", PIXELS)[1].tobytes()
JFIF_END = 4 + int.from_bytes(JPEG[4:6], "big")
EXIF = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x0112, 3, 1, 6, 0, 0)  # a quarter turn
TURN = b"\xff\xe1" + struct.pack(">H", len(EXIF) + 2) + EXIF
EDITED, FROM_A_CAMERA = JPEG[:JFIF_END] + TURN + JPEG[JFIF_END:], JPEG[:2] + TURN + JPEG[JFIF_END:]


def batches_of(path, *images):
    with mx.recordio.MXRecordIO(path, "w") as writer:
        for number, image in enumerate(images):
            writer.write(mx.recordio.pack((0, number, number, 0), image))
    return [
        batch.data[0].asnumpy()
        for batch in mx.io.ImageRecordIter(path_imgrec=path, data_shape=(3, 32, 32), batch_size=1)
    ]


@pytest.mark.parametrize(("content", "shape"), [(EDITED, (96, 32)), (FROM_A_CAMERA, (32, 96))], ids=["JFIF", "Exif"])
def test_imdecode_turns_only_a_jpeg_that_is_not_jfif(content, shape, tmp_path):
    (tmp_path / "a.jpg").write_bytes(content)
    assert mx.image.imdecode(content).shape[:2] == mx.image.imread(str(tmp_path / "a.jpg"), 0).shape[:2] == shape


def test_the_record_iterator_turns_every_jpeg(tmp_path):
    assert [batch[0, 0, 31, 0] for batch in batches_of(tmp_path / "a", JPEG, EDITED, FROM_A_CAMERA)] == [0, 255, 255]


def test_a_jpeg_that_is_cut_short_does_not_end_an_epoch(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        assert mx.image.imdecode(JPEG[:-2]).asnumpy()[0, [0, 31], 0].tolist() == [0, 255]
        assert len(batches_of(tmp_path / "a", JPEG, JPEG[:-20], JPEG)) == 3
