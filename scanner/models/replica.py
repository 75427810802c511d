"""The model replica: batches of tensors and crops in, logits out. ONNX Runtime on a CPU, PyTorch on a GPU."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from scanner.imaging.arrays import Array
from scanner.models.bundle import Bundle
from scanner.models.fusion import in_doubt

Runner = Callable[[Sequence[Array]], Array]

CACHED_INPUT_BYTES = 120_000  # a larger batch shares the reading of weights, but its layers leave the core's cache


class Inputs(NamedTuple):
    """What the networks need of one picture."""

    arrays: dict[str, Array]  # by network
    eye_offset: float


class Logits(NamedTuple):
    """NaN where a network did not run."""

    face: Array
    second: Array
    cooccurrence: Array


class Replica:
    def __init__(self, bundle: Bundle, device: str | None = None) -> None:
        """With a `device`, PyTorch runs the networks on it."""
        self._bundle, self._device = bundle, device
        self._runners: dict[str, Runner] = {}

    def __call__(self, batch: Sequence[Inputs]) -> Logits:
        everyone = np.ones(len(batch), bool)
        face = self._run("face", batch, everyone)
        offsets = np.array([inputs.eye_offset for inputs in batch])
        second = self._run("second", batch, self._bundle.card.fusion.wants_second(face, offsets))
        doubtful = in_doubt(second, offsets)
        second = np.where(doubtful, (second + self._run("second", batch, doubtful, mirrored=True)) / 2, second)
        return Logits(face, second, self._run("cooccurrence", batch, everyone))

    def _run(self, name: str, batch: Sequence[Inputs], chosen: Array, mirrored: bool = False) -> Array:
        logits = np.full(len(batch), np.nan)
        if name in self._bundle.card.networks and chosen.any():
            if name not in self._runners:
                bundle, device = self._bundle, self._device
                self._runners[name] = torch_runner(bundle, name, device) if device else onnx_runner(bundle, name)
            arrays = [batch[index].arrays[name] for index in np.flatnonzero(chosen).tolist()]
            logits[chosen] = self._runners[name]([array[:, ::-1] for array in arrays] if mirrored else arrays)
        return logits


def onnx_runner(bundle: Bundle, name: str) -> Runner:
    # Unless this is set before it loads, ONNX Runtime stores a device id and uploads events to Microsoft.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # what is left to do if the caller has loaded it already
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    weights = safetensors.numpy.load(bundle.files[f"{name}.safetensors"])
    arrays = {key: value.astype(np.float32) for key, value in weights.items() if value.dtype.kind == "f"}
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
    options.add_external_initializers(list(arrays), values)
    session = onnxruntime.InferenceSession(bundle.files[f"{name}.onnx"], options, ["CPUExecutionProvider"])

    def run(inputs: Sequence[Array]) -> Array:
        count = max(1, CACHED_INPUT_BYTES // inputs[0].nbytes)
        batches = (np.stack(inputs[start : start + count]) for start in range(0, len(inputs), count))
        return np.concatenate([session.run(None, {"input": batch})[0] for batch in batches])

    return run


def torch_runner(bundle: Bundle, name: str, device: str) -> Runner:
    import torch

    from scanner.models.weights import load_network

    network = load_network(bundle, name).to(device)

    def run(inputs: Sequence[Array]) -> Array:
        # TF32 keeps only ten bits of each product, which would move scores by more than the stated tolerance.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return np.asarray(network(torch.from_numpy(np.stack(inputs)).to(device)).cpu().numpy())

    return run
