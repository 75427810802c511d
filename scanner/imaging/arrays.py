"""Names for the arrays that pass between modules."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

RGB: TypeAlias = NDArray[Any]  # (height, width, 3) uint8, contiguous
Grey: TypeAlias = NDArray[Any]  # (height, width) uint8, contiguous
Array: TypeAlias = NDArray[Any]
