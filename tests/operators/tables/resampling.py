from operators.rows import Case, Cases, Rejects, array, uniform

MAPS = (1, 2, 3, 4)

UPSAMPLING = Cases(
    "UpSampling",
    Case("nearest", MAPS, scale=2, sample_type="nearest"),
    *(
        Case(way, (1, 1, 2, 2), (1, 1, 1, 1), scale=3, sample_type="nearest", multi_input_mode=way)
        for way in ("concat", "sum")
    ),
    *(
        Case(
            f"bilinear by {scale}", (1, 2, 2, 2), (2, 1, size, size), scale=scale, num_filter=2, sample_type="bilinear"
        )
        for scale, size in ((2, 4), (3, 5))
    ),
    Rejects("sizes that do not divide", MAPS, (1, 1, 4, 4), scale=2, sample_type="nearest", says="does not divide"),
)

RESIZE = Cases(
    "_contrib_BilinearResize2D",
    Case("to a size", data=MAPS, height=5, width=3),
    Case("corners not aligned", data=MAPS, height=5, width=3, align_corners=False),
    Case("to one row", data=MAPS, height=1, width=6, align_corners=False),
    *(
        Case(f"scaled, {mode}", data=MAPS, scale_height=1.5, scale_width=0.7, mode=mode)
        for mode in ("size", "odd_scale")
    ),
    *(Case(mode, data=MAPS, mode=mode) for mode in ("to_even_down", "to_even_up", "to_odd_down", "to_odd_up")),
    Case("like", data=MAPS, like=(1, 1, 4, 2), mode="like"),
    Rejects("no scales", data=MAPS, mode="odd_scale", says="scale_height"),
)

ADAPTIVE = Cases(
    "_contrib_AdaptiveAvgPooling2D",
    Case("to one value", data=MAPS),
    Case("square", data=MAPS, output_size=2),
    Case("overlapping windows", data=MAPS, output_size=(4, 3)),
)

SAMPLER = Cases(
    "BilinearSampler",
    Case("partly outside", data=(2, 2, 3, 4), grid=uniform((2, 2, 2, 3), -1.4, 1.4)),
    Rejects("three coordinates", data=MAPS, grid=(1, 3, 2, 2), says="grid is"),
)

GRID = Cases(
    "GridGenerator",
    Case("affine", data=(2, 6), transform_type="affine", target_shape=(2, 3)),
    Case("warp", data=MAPS, transform_type="warp"),
    Rejects("no size", data=(2, 6), transform_type="affine", says="target_shape"),
)

TRANSFORMER = Cases(
    "SpatialTransformer",
    Case(
        "affine", data=(2, 2, 3, 4), loc=(2, 6), target_shape=(3, 2), transform_type="affine", sampler_type="bilinear"
    ),
)

BOXES = array([[0, 1.2, 0.6, 8.7, 7.1], [1, -3.1, 2.6, 5.2, 13.3], [1, 4.1, 4.2, 4.6, 4.9]])
REGIONS = {"data": uniform((2, 4, 5, 6)), "rois": BOXES, "spatial_scale": 0.5}

ROI_POOLING = Cases(
    "ROIPooling",
    Case("inside, beyond and tiny", **REGIONS, pooled_size=(2, 3)).training(),
    Case(
        "an image that is not there", **REGIONS | {"rois": array([[7, 0, 0, 3, 3]])}, pooled_size=(2, 2)
    ).forward_only(),
    Rejects("no image number", **REGIONS | {"rois": (2, 4)}, pooled_size=(2, 2), says="rois is (2, 4)"),
)

ROI_ALIGN = Cases(
    "_contrib_ROIAlign",
    Case("a sample per pixel", **REGIONS, pooled_size=(2, 3)),
    Case("aligned, four samples", **REGIONS, pooled_size=(2, 2), sample_ratio=2, aligned=True),
    Case("position sensitive", **REGIONS, pooled_size=(1, 2), position_sensitive=True),
    Rejects("absurdly many samples", **REGIONS, pooled_size=(2, 2), sample_ratio=10**6, says="samples"),
)

TILTED = REGIONS | {"rois": array([[0, 5, 4, 6.5, 3, 30], [1, 9, 2, 5, 7, -110]]), "pooled_size": (2, 3)}

ROTATED = Cases(
    "_contrib_RROIAlign",
    *(Case(f"sampling ratio {ratio}", **TILTED, sampling_ratio=ratio).forward_only() for ratio in (-1, 2)),
)

POSITION_SENSITIVE = Cases(
    "_contrib_PSROIPooling",
    Case("a group per bin", **REGIONS, output_dim=1, pooled_size=2),
    Case("fewer groups than bins", **REGIONS, output_dim=1, pooled_size=3, group_size=2),
    Rejects("wrong channels", **REGIONS, output_dim=2, pooled_size=2, says="4 channels"),
)

SHIFTED = Cases(
    "_contrib_DeformablePSROIPooling",
    Case(
        "two classes",
        **REGIONS,
        trans=uniform((3, 4, 2, 2)),
        output_dim=4,
        group_size=1,
        pooled_size=2,
        sample_per_part=2,
        trans_std=0.2,
    ),
    Case(
        "fewer parts than bins",
        **REGIONS,
        trans=uniform((3, 2, 2, 2)),
        output_dim=1,
        group_size=2,
        pooled_size=3,
        part_size=2,
        trans_std=0.1,
    ),
)
