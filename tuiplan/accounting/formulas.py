"""Work and energy. Each takes numbers or arrays, in which NaN stands for unknown."""

import re

import numpy as np
from numpy.typing import ArrayLike


def core_count(measured: int | None, requested: int | None, metrics: str | None = None) -> int:
    """Count cores as PanDA does: as measured, else by the metrics, else as asked for."""
    if measured is not None:
        return measured
    match = re.search(r"coreCount=(\d+)", metrics or "")
    return int(match[1]) if match else requested or 1


def hs06_seconds(
    seconds: ArrayLike,
    per_core: ArrayLike,
    cores: ArrayLike,
    base: float = 0,
    efficiency: float = 100,
) -> np.ndarray:
    counted = np.maximum(np.floor(np.asarray(seconds, dtype=float) + 1e-6) - base, 0)
    return counted * np.asarray(per_core, dtype=float) * cores * efficiency / 100


def kilowatts(
    cores: ArrayLike,
    watts_per_core: ArrayLike,
    gpus: ArrayLike = 0,
    watts_per_gpu: ArrayLike = 0,
    memory_mb: ArrayLike = 0,
    watts_per_gb: ArrayLike = 0,
    pue: ArrayLike = 1,
) -> np.ndarray:
    """Return power by the Green Algorithms model, with all that was reserved in use."""
    watts = (
        np.multiply(cores, watts_per_core)
        + np.multiply(gpus, watts_per_gpu)
        + np.multiply(memory_mb, watts_per_gb) / 1024
    )
    return watts * pue / 1000
