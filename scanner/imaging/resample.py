"""Fast resampling without aliasing: halve while possible, then interpolate."""

import cv2
import numpy as np

from scanner.imaging.arrays import Array


def halve(pixels: Array) -> Array:
    height, width = pixels.shape[0] // 2, pixels.shape[1] // 2
    return cv2.resize(pixels[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


def shrink(pixels: Array, width: int, height: int) -> Array:
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = halve(pixels)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)


def fit_within(pixels: Array, side: int) -> Array:
    """A copy whose longer side is `side`."""
    scale = side / max(pixels.shape[:2])
    return shrink(pixels, max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale)))


def surroundings(pixels: Array, centre: complex, step: complex, side: int) -> tuple[Array, complex]:
    """The part of the picture that `cut_square` would need, and its top left corner."""
    reach = 0.5 * side * (abs(step.real) + abs(step.imag)) + 2 * abs(step)
    left, top = max(0, int(centre.real - reach)), max(0, int(centre.imag - reach))
    part = pixels[top : max(0, int(centre.imag + reach) + 2), left : max(0, int(centre.real + reach) + 2)]
    return part, complex(left, top)


def cut_square(
    pixels: Array,
    centre: complex,
    step: complex,
    side: int,
    fill: int | None = None,
    interpolation: int = cv2.INTER_LINEAR,
) -> Array:
    """A `side` px square around `centre`, in which one pixel to the right is `step` in the picture.

    Points are x + iy, with pixel centres on whole numbers. Beyond the picture lies `fill`, or its edge repeated.
    """
    if abs(step) >= 1.6:  # beyond this, bilinear interpolation skips pixels
        near, corner = surroundings(pixels, centre, step, side)
        if min(near.shape[:2]) >= 2:
            return cut_square(halve(near), (centre - corner - (0.5 + 0.5j)) / 2, step / 2, side, fill, interpolation)
    corner = centre - step * complex(side - 1, side - 1) / 2
    matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    return cv2.warpAffine(
        pixels,
        matrix,
        (side, side),
        flags=interpolation | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT,
        borderValue=(fill or 0,) * 3,
    )
