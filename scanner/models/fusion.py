"""The verdict: the signals' evidence added up as log-odds."""

import math

import numpy as np

from scanner.imaging.arrays import Array
from scanner.settings import Settings

# A face framed like StyleGAN's needs less from its pixels to be flagged, so it earns a second look sooner.
GATE_EYE_OFFSET = 0.018
GATE_FRAMING_BONUS = 4.0
# Between these `gate_value`s of the second network's logit, its answer for the mirror image can turn the verdict.
DOUBT = (2.5, 9.5)


class Fusion(Settings):
    bias: float = 0
    face: float = 0
    cooccurrence: float = 0
    corneal: float = 0
    typical_iou: float = 0  # the IoU that says nothing, which is also what an abstention says

    uncropped_share: float = 0  # of generated pictures; at 0 the framing does not count
    framing_log_ratio: float = 0  # log likelihood ratio at an eye offset of 0
    framing_slope: float = 0  # and how fast it falls
    framing_cap: float = 0

    gate: float | None = None  # `gate_value` from which the second face network is asked
    second_share: float = 0.5  # its share of the face score then

    def face_score(self, first: Array, second: Array) -> Array:
        return np.where(np.isnan(second), first, first + self.second_share * (second - first))

    def parts(self, face: Array, cooccurrence: Array, iou: Array, eye_offset: Array) -> dict[str, Array]:
        """Each signal's part in the score. A signal that was not measured is NaN, and adds nothing."""
        ratio = np.exp(self.framing_log_ratio - self.framing_slope * eye_offset)
        framing = np.minimum(np.log(self.uncropped_share * ratio + 1 - self.uncropped_share), self.framing_cap)
        parts = {
            "face_score": self.face * face,
            "cooccurrence_score": self.cooccurrence * cooccurrence,
            "corneal_iou": self.corneal * (self.typical_iou - iou),
            "eye_offset": framing,
        }
        return {name: np.where(np.isnan(part), 0.0, part) for name, part in parts.items()}

    def score(self, face: Array, cooccurrence: Array, iou: Array, eye_offset: Array) -> Array:
        return np.asarray(self.bias + sum(self.parts(face, cooccurrence, iou, eye_offset).values()))

    def wants_second(self, first: Array, eye_offset: Array) -> Array:
        return gate_value(first, eye_offset) >= (math.inf if self.gate is None else self.gate)


def gate_value(first: Array, eye_offset: Array) -> Array:
    return np.asarray(first + GATE_FRAMING_BONUS * (eye_offset < GATE_EYE_OFFSET))


def in_doubt(second: Array, eye_offset: Array) -> Array:
    value = gate_value(second, eye_offset)
    return np.asarray((DOUBT[0] <= value) & (value <= DOUBT[1]))
