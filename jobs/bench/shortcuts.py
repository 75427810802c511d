"""Has the model learned the file? Compares it with a classifier that sees only the file's size, format and bytes."""

import io
from argparse import Namespace

import numpy as np
from PIL import Image
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from jobs.bench.watch import Figures, listed, spread
from scanner import api
from scanner.imaging.conditions import Conditioner, parse_conditions
from scanner.imaging.decode import decode
from scanner.schema import GENERATED

SIDE = 256
# Shifting the block grid and compressing twice buries whatever history a source had.
(ALIKE,) = parse_conditions(
    {"alike": ["square", {"enlarge_px": 300}, {"shrink_px": 300}, {"jpeg": 75}, {"shrink_px": SIDE}]}
)


def _alike(file: bytes) -> bytes:
    Image.fromarray(Conditioner(decode(file).rgb, "0").apply(ALIKE)).save(out := io.BytesIO(), "JPEG", quality=85)
    return out.getvalue()


def run(options: Namespace) -> Figures:
    rows = spread(listed(options.pictures), options.sample)
    generated = np.array([row["label"] == GENERATED for row in rows])
    files = [row["path"].read_bytes() for row in rows]
    yield "pictures", f"{(~generated).sum():,} real, {generated.sum():,} generated"
    for name, given in (("as found", files), (f"all {SIDE} px with one JPEG history", map(_alike, files))):
        scored = api.check(given)
        traits = [
            [row["width"], row["height"], row["n_bytes"], row["format"] == "JPEG", row["format"] == "PNG"]
            for row in scored
        ]
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        guesses = cross_val_predict(
            HistGradientBoostingClassifier(), np.array(traits, float), generated, cv=folds, method="decision_function"
        )
        areas = {"file alone": roc_auc_score(generated, guesses)}
        for signal in ("score", "face_score"):
            areas[signal] = roc_auc_score(generated, [-1e9 if row[signal] is None else row[signal] for row in scored])
        yield f"AUC, {name}", ", ".join(f"{key} {area:.3f}" for key, area in areas.items())
