"""A threshold whose false-positive rate is bounded exactly, from real pictures alone."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from scanner.errors import UsageError
from scanner.imaging.arrays import Array

SCORE_STEP = 1e-4  # scores have four decimals


@dataclass(frozen=True)
class Calibration:
    threshold: float
    real_pictures: int
    flagged: int
    upper_bound: float  # on the false-positive rate, at `confidence`
    confidence: float


def calibrate_threshold(real: Array, rate: float, confidence: float) -> Calibration:
    """`real` has a score for each distinct picture, or -inf where it shows no face."""
    needed = math.ceil(math.log(1 - confidence) / math.log(1 - rate))
    if len(real) < needed:
        raise UsageError(
            f"bounding false positives at {rate * 100:g}% with {confidence * 100:g}% confidence needs at least "
            f"{needed:,} different real pictures; this scan has {len(real):,}"
        )
    scored = -np.sort(-real[np.isfinite(real)])
    if not len(scored):
        raise UsageError("none of the real pictures has a score")
    allowed = int((stats.binom.cdf(np.arange(len(real)), len(real), rate) <= 1 - confidence).sum()) - 1
    threshold = round(float(scored[min(allowed, len(scored) - 1)]) + SCORE_STEP, 4)
    flagged = int((scored >= threshold).sum())
    return Calibration(
        threshold,
        len(real),
        flagged,
        float(special.betaincinv(flagged + 1, len(real) - flagged, confidence)),
        confidence,
    )
