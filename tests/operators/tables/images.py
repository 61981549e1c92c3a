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
]
