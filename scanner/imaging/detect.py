"""Finding faces with dlib's HOG detector, which sees them from about 80 px."""

import functools
from collections.abc import Callable
from typing import Any

import cv2
import dlib
import numpy as np

from scanner.imaging.arrays import Array, Grey
from scanner.imaging.face import Box
from scanner.imaging.resample import cut_square, fit_within

SEARCH_SIDES = (160, 400)  # the first finds portraits; the second, faces down to a fifth of the picture

SCOUT_SIDE = 128
SCOUT_STRIDE = 8
SCOUT_MIN_LOGIT = -1.5
MAX_FACES = 16
GLANCE_SIDE, GLANCE_BOX = 76, 68  # the largest window that dlib searches at one scale only
WINDOW_SIDE, WINDOW_BOX = 100, 78
HOG_SLACK = -0.4  # where the scout sees a face too, a weaker HOG response is enough

Scout = Callable[[Grey], Array]
"""(128, 128) grey to (4, 16, 16): for each cell a face logit, the centre's x and y in cells, and log2 size in cells."""


@functools.cache
def _hog() -> Any:
    return dlib.get_frontal_face_detector()


def find_faces(grey: Grey, scout: Scout | None = None) -> list[Box]:
    """The faces, largest first. With a scout network HOG searches only where that points, else everywhere."""
    boxes = _search_everywhere(grey) if scout is None else _search_proposals(grey, scout)
    return sorted(boxes, key=lambda box: -box.size)


def scout_input(grey: Grey) -> Grey:
    small = fit_within(grey, SCOUT_SIDE)
    canvas = np.zeros((SCOUT_SIDE, SCOUT_SIDE), np.uint8)
    canvas[: small.shape[0], : small.shape[1]] = small
    return canvas


def _search_everywhere(grey: Grey) -> list[Box]:
    for side in SEARCH_SIDES:
        step = max(grey.shape) / side
        if found := _hog()(fit_within(grey, side), 0):
            return [_box(rectangle, complex(step - 1, step - 1) / 2, step) for rectangle in found]
    return []


def _search_proposals(grey: Grey, scout: Scout) -> list[Box]:
    logit, dx, dy, log_size = scout(scout_input(grey))
    peaks = np.argwhere((logit >= cv2.dilate(logit, np.ones((3, 3), np.uint8))) & (logit > SCOUT_MIN_LOGIT))
    cell = max(grey.shape) / SCOUT_SIDE * SCOUT_STRIDE
    boxes: list[Box] = []
    for rank, (row, column) in enumerate(sorted(peaks.tolist(), key=lambda peak: -logit[peak[0], peak[1]])[:MAX_FACES]):
        centre = complex(column + 0.5 + dx[row, column], row + 0.5 + dy[row, column]) * cell
        if any(abs(centre - complex(box.x, box.y)) < box.size / 2 for box in boxes):
            continue
        size = cell * 2 ** float(np.clip(log_size[row, column], -1, 5))
        # A look around costs five glances, and almost never finds a face behind a weak, later proposal.
        likely = rank == 0 or logit[row, column] > 0
        if box := _glance(grey, centre, size) or (_look_around(grey, centre, size) if likely else None):
            boxes.append(box)
    return boxes


def _glance(grey: Grey, centre: complex, size: float) -> Box | None:
    """The scout's box is finer than HOG's 8 px grid, so it stands if HOG agrees at once."""
    found, _, _ = _hog().run(cut_square(grey, centre, size / GLANCE_BOX, GLANCE_SIDE), 0, HOG_SLACK)
    return Box(centre.real, centre.imag, size) if found else None


def _look_around(grey: Grey, centre: complex, size: float) -> Box | None:
    step = size / WINDOW_BOX
    found, _, _ = _hog().run(cut_square(grey, centre, step, WINDOW_SIDE), 0, HOG_SLACK)
    return _box(found[0], centre - step * complex(WINDOW_SIDE - 1, WINDOW_SIDE - 1) / 2, step) if found else None


def _box(rectangle: Any, origin: complex, step: float) -> Box:
    centre = origin + step * complex(rectangle.left() + rectangle.right(), rectangle.top() + rectangle.bottom()) / 2
    return Box(centre.real, centre.imag, step * rectangle.width())
