from operators.rows import Case, Cases, integers, uniform


def rows(name, *cases):
    return Cases(name, *(case.forward_only() for case in cases))


PIXELS, FLOATS = integers((3, 4, 3), 0, 256, "uint8"), uniform((2, 2, 3), 0, 255)
TABLES = [
    rows("_image_to_tensor", Case("one image", PIXELS), Case("a batch", integers((2, 1, 2, 3), 0, 256, "uint8"))),
    Cases("_image_normalize", Case("by channel", (3, 2, 2), mean=(0.1, 0.2, 0.3), std=(1, 2, 3))),
    Cases("_image_crop", Case("a corner", uniform((3, 4, 3)), x=1, y=2, width=2, height=1)),
    rows(
        "_image_resize",
        Case("bilinear", PIXELS, size=(3, 2)),
        Case("keeps the ratio", FLOATS, size=(3,), keep_ratio=True, interp=0),
    ),
    rows("_image_flip_left_right", Case("pixels", PIXELS)),
    rows(
        "_image_flip_top_bottom", Case("even", FLOATS), Case("keeps the middle row", PIXELS).computes(lambda x: x[::-1])
    ),
    rows("_image_adjust_lighting", Case("floats", FLOATS, alpha=(0.1, -0.2, 0.3))),
    *(
        rows(f"_image_random_{name}", Case("a fixed factor", FLOATS, min_factor=0.3, max_factor=0.3).within(1e-4))
        for name in ("brightness", "contrast", "hue", "saturation")
    ),
    rows("_cvimresize", Case("area", PIXELS, w=2, h=2, interp=3)),
    rows("_cvcopyMakeBorder", Case("reflects", PIXELS, top=1, bot=0, left=0, right=2, type=2)),
import numpy as np

from operators.rows import Case, Cases, Rejects, array, integers, uniform

BYTES, FLOATS = integers((4, 5, 3), 0, 256, "uint8"), uniform((4, 5, 3), 0, 255)
SYMMETRIC = array(np.ones((2, 2, 1)) * [1, 2, 3])
# A binary PPM, which OpenCV reads as it does any other image file.
PPM = array(list(b"P6 2 1 255 " + bytes([10, 20, 30, 40, 50, 60])), "uint8")


def case(*args, **kwargs):
    return Case(*args, **kwargs).forward_only()


ADJUSTMENTS = [
    Cases(
        f"_image_random_{name}",
        case("by a fixed factor", FLOATS, min_factor=factor, max_factor=factor).within(1e-3),
        Rejects("two channels", (4, 5, 2), min_factor=0, max_factor=1, says="1 or 3 channels"),
    )
    for name, factor in {"brightness": 1.3, "contrast": 0.6, "saturation": 0.5, "hue": 0.3}.items()
]
IMAGES = [
    Cases(
        "_image_to_tensor", case("one", BYTES), case("a batch", (2, 3, 4, 1)), Rejects("flat", (4, 5), says="3D or 4D")
    ),
    Cases(
        "_image_normalize",
        Case("by channel", (3, 2, 2), mean=(0.1, 0.2, 0.3), std=(1, 2, 3)),
        case("a batch", (2, 1, 2, 2), mean=0.5, std=2),
    ),
    Cases(
        "_image_crop",
        Case("inside", (4, 5, 3), x=1, y=2, width=3, height=2),
        Rejects("outside", (4, 5, 3), x=3, y=0, width=3, height=1, says="past 5 x 4"),
    ),
    Cases(
        "_image_resize",
        case("to a size", FLOATS, size=(7, 3)).within(1e-3),
        case("the short side", BYTES, size=8, keep_ratio=True, interp=0),
    ),
    Cases("_image_flip_left_right", case("bytes", BYTES)),
    Cases("_image_flip_top_bottom", case("bytes", BYTES)),
    Cases("_image_random_flip_left_right", case("a symmetric image", SYMMETRIC)),
    Cases("_image_random_flip_top_bottom", case("a symmetric image", SYMMETRIC)),
    Cases(
        "_image_adjust_lighting",
        case("bytes saturate", BYTES, alpha=(2, -1, 0.5)),
        case("floats", FLOATS, alpha=(2, -1, 0.5)),
    ),
    Cases("_image_random_lighting", case("no noise", FLOATS, alpha_std=0)),
    Cases(
        "_image_random_color_jitter",
        case("next to nothing", FLOATS, brightness=1e-7, contrast=1e-7, saturation=1e-7, hue=0).within(1e-3),
    ),
    Cases("_cvimresize", case("by area", FLOATS, w=2, h=2, interp=3).within(1e-3)),
    Cases(
        "_cvcopyMakeBorder",
        case("a colour", BYTES, top=1, bot=0, left=2, right=1, values=(1, 2, 3)),
        case("reflected", BYTES, top=1, bot=1, left=0, right=2, type=2),
    ),
    Cases("_cvimdecode", case("in RGB order", PPM).computes(lambda content: content[-6:].reshape(1, 2, 3))),
    Cases("_cvimread", Rejects("no file", filename="nowhere.png", says="nowhere.png")),
]
