"""A model bundle: one zip file with a JSON card, weights as safetensors, ONNX graphs and a landmark predictor."""

import dataclasses
import functools
import hashlib
import io
import json
import zipfile
from importlib import resources
from typing import Any, Self

from scanner.config import CornealSettings
from scanner.errors import JobError, UsageError
from scanner.models.fusion import Fusion
from scanner.settings import Settings

FORMAT_VERSION = 1
PREPROCESSING_VERSION = 2  # raise it with any change to the code that changes a row's measurements
CARD = "bundle.json"
LANDMARKS = "landmarks.dat"


class Network(Settings):
    architecture: str
    side: int = 256
    planes: int = 6


class Card(Settings):
    format_version: int = FORMAT_VERSION
    networks: dict[str, Network]  # of: scout, face, second, cooccurrence
    fusion: Fusion
    corneal: CornealSettings = CornealSettings()
    threshold: float
    signal_thresholds: dict[str, float] = {}  # for each signal alone, at the same false-positive rate
    licence: str = ""
    training: dict[str, Any] = {}  # the recipe, the sources and the figures on dev


@dataclasses.dataclass(frozen=True)
class Bundle:
    card: Card
    files: dict[str, bytes]

    @classmethod
    def from_bytes(cls, data: bytes, origin: str) -> Self:
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
            values = json.loads(files.pop(CARD))
            version = int(values["format_version"])
        except (zipfile.BadZipFile, KeyError, ValueError, TypeError) as error:
            raise UsageError(f"{origin} is not a model bundle, or is damaged ({error})") from None
        if version > FORMAT_VERSION:
            raise UsageError(f"{origin} has bundle format {version}, which needs a newer ganscan")
        bundle = cls(Card.parse(values, origin), files)
        wanted = [f"{name}.{kind}" for name in bundle.card.networks for kind in ("safetensors", "onnx")]
        if missing := [name for name in wanted + ([] if bundle.whole_picture else [LANDMARKS]) if name not in files]:
            raise UsageError(f"{origin} is damaged: it lacks {', '.join(missing)}")
        return bundle

    def to_bytes(self) -> bytes:
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for name, data in [(CARD, self.card.model_dump_json(indent=1).encode()), *sorted(self.files.items())]:
                archive.writestr(zipfile.ZipInfo(name), data)  # undated, so the same model is the same file
        return buffer.getvalue()

    def changed(self, **card: Any) -> Self:
        return dataclasses.replace(self, card=self.card.model_copy(update=card))

    @property
    def whole_picture(self) -> bool:
        return "face" not in self.card.networks

    @functools.cached_property
    def model_id(self) -> str:
        """Covers all that changes a score, and so not the threshold."""
        scoring = self.card.model_dump(include={"networks", "fusion", "corneal"})
        digest = hashlib.sha256(json.dumps([PREPROCESSING_VERSION, scoring], sort_keys=True).encode())
        for name in sorted(self.files):
            digest.update(self.files[name])
        return digest.hexdigest()[:16]


@functools.cache
def shipped_bundle() -> Bundle:
    try:
        return Bundle.from_bytes(resources.files(__package__).joinpath("shipped.ganscan").read_bytes(), "its model")
    except (OSError, UsageError) as error:
        raise JobError(f"the ganscan install is broken: {error}") from None
