"""Decoding and resizing by OpenCV, as in MXNet, so that pixels match. The axes are height, width and channel."""

import functools
import importlib
import warnings
from typing import Any, Literal

import numpy as np

from reglue.core.errors import Invalid, MXNetError, MXNetValueError

Pixels = np.ndarray[Any, Any]
_JPEG_END = np.frombuffer(b"\xff\xd9", np.uint8)
LUMA = (0.299, 0.587, 0.114)
# The principal components of the colours in ImageNet (Krizhevsky et al., 2012).
EIGENVALUES = np.array([55.46, 4.794, 1.148])
EIGENVECTORS = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])


@functools.cache
def opencv() -> Any:
    try:
        return importlib.import_module("cv2")
    except ImportError as error:
        raise MXNetError("Images need OpenCV. Install it with: pip install 'reglue[image]'") from error


def with_channels(image: Pixels) -> Pixels:
    """OpenCV drops a channel axis of size 1."""
    return image[..., None] if image.ndim == 2 else image


def _decoded(raw: Pixels, flag: int) -> Any:
    cv2 = opencv()
    try:
        return cv2.imdecode(raw, flag) if raw.size else None
    except cv2.error:
        return None


def decode(content: Any, flag: int = 1, to_rgb: bool = True, turns: Literal["all", "jpeg", "exif"] = "jpeg") -> Pixels:
    """``flag`` is 0 for grey, 1 for colour, and -1 for the channels as they are stored.

    MXNet's readers differed in which files they turned upright, and stored boxes fit only the same choice: 'all' files,
    every 'jpeg', or only an 'exif' one, which does not begin with a JFIF segment.
    """
    cv2, raw = opencv(), np.frombuffer(content, np.uint8)
    beginning = raw[:11].tobytes()
    is_jpeg = beginning.startswith(b"\xff\xd8")
    if flag >= 0 and not {"all": True, "jpeg": is_jpeg, "exif": is_jpeg and beginning[6:] != b"JFIF\0"}[turns]:
        flag |= cv2.IMREAD_IGNORE_ORIENTATION
    image = _decoded(raw, flag)
    if image is None and is_jpeg and (image := _decoded(np.append(raw, _JPEG_END), flag)) is not None:
        warnings.warn("A JPEG is cut short. What it lacks is filled in.", stacklevel=1)
    if image is None:
        raise Invalid(f"cannot decode {raw.size} bytes that begin {raw[:16].tobytes()!r}: not an image, or damaged.")
    image = with_channels(image)
    if to_rgb and image.shape[2] >= 3:
        image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB if image.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)
    return np.asarray(image)


def encode(image: Pixels, extension: str, quality: int) -> bytes:
    """The channels are in BGR order. For PNG, ``quality`` is the compression, up to 9."""
    cv2 = opencv()
    jpeg, png = [cv2.IMWRITE_JPEG_QUALITY, quality], [cv2.IMWRITE_PNG_COMPRESSION, min(quality, 9)]
    done, encoded = cv2.imencode(
        extension, image, {".jpg": jpeg, ".jpeg": jpeg, ".png": png}.get(extension.lower(), [])
    )
    if not done:
        raise MXNetValueError(f"The image cannot be encoded as {extension}.")
    return bytes(encoded)


def interpolation(interp: int, sizes: tuple[int, ...], random: Any) -> int:
    """Resolve 9 (cubic to enlarge, area to shrink) and 10 (any) for the old and new height and width."""
    if interp == 10:
        return int(random.randint(0, 4))
    if interp == 9:
        changes = {(new > old) - (new < old) for old, new in zip(sizes[:2], sizes[2:])}
        return 2 if changes <= {1} else 3 if changes == {-1} else 1
    if interp not in range(5):
        raise MXNetValueError(f"The interpolation must be from 0 to 4, or 9 or 10, but it is {interp!r}.")
    return interp


def resize(image: Pixels, width: int, height: int, interp: int) -> Pixels:
    if image.shape[:2] == (height, width):
        return image
    work = image if image.dtype in (np.uint8, np.float32, np.float64) else image.astype(np.float64)
    resized = with_channels(opencv().resize(np.ascontiguousarray(work), (width, height), interpolation=interp))
    return resized if work is image else (resized.round() if image.dtype.kind == "i" else resized).astype(image.dtype)


def short_side(height: int, width: int, size: int) -> tuple[int, int]:
    """The width and the height at which the shorter side is ``size``."""
    shorter = min(height, width)
    return size * width // shorter, size * height // shorter
