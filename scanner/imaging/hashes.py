"""A 576-bit perceptual hash. With 64 bits, and among millions even with 256, faces that are framed alike collide."""

import cv2
import numpy as np

from scanner.imaging.arrays import Grey
from scanner.imaging.resample import halve

HASH_BITS = 576
_SIDE = 64
_FREQUENCIES = np.arange(1, 25)  # without 0, whose row and column say only "dark hair above a light face"
_BASIS = np.cos(np.pi * _FREQUENCIES[:, None] * (np.arange(_SIDE) + 0.5) / _SIDE).astype(np.float32)
_MIRROR = ((-1.0) ** _FREQUENCIES).astype(np.float32)  # mirroring negates the odd horizontal frequencies


def perceptual_hashes(grey: Grey) -> tuple[str, str]:
    """The hashes of the picture and of its mirror image, in hexadecimal: the signs of 24x24 low DCT frequencies."""
    while min(grey.shape) >= 3 * _SIDE and not (grey.shape[0] % 2 or grey.shape[1] % 2):
        grey = halve(grey)
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    spectrum = _BASIS @ (small - small.mean()) @ _BASIS.T
    # The margin keeps rounding noise from setting bits where a symmetric picture has exact zeros.
    margin = 0.02 * np.abs(spectrum).mean() + 0.01
    return np.packbits(spectrum > margin).tobytes().hex(), np.packbits(spectrum * _MIRROR > margin).tobytes().hex()
