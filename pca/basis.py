"""A fitted basis: projection, reconstruction, whitening, and its file."""

import io
import zipfile
import zlib
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Basis:
    mean: np.ndarray
    """(D,) float32."""
    components: np.ndarray
    """(k, D) float32, orthonormal, the largest variance first."""
    spectrum: np.ndarray
    """The variance along every direction in which the sample varied, kept or not."""
    shape: tuple[int, ...]
    """Of one state."""
    total_variance: float
    held_out: float | None = None
    """The share of variance kept on states of other episodes."""
    picture: np.ndarray | None = None
    """One held-out moment, for figures: as the game shows it, in RGB."""
    frame: np.ndarray | None = None
    """The same moment in grey, at the size of a state."""
    state: np.ndarray | None = None
    """The same moment as a state."""

    @property
    def variances(self) -> np.ndarray:
        """(k,) the variance along each component."""
        return self.spectrum[: len(self.components)]

    @property
    def kept(self) -> float:
        """The share of the fitted sample's variance that the components keep."""
        return min(1.0, float(self.variances.sum() / self.total_variance))

    def scales(self, whiten: float) -> np.ndarray:
        """(k,) multipliers that divide each code by its deviation to the power `whiten`, at unit mean variance."""
        scales = self.variances ** (-whiten / 2)
        return (scales / np.sqrt(np.mean(self.variances * scales**2))).astype(np.float32)

    def project(self, states: np.ndarray) -> np.ndarray:
        """(..., *shape) to unscaled codes (..., k)."""
        return (states.reshape(*states.shape[: -len(self.shape)], -1) - self.mean) @ self.components.T

    def reconstruct(self, codes: np.ndarray) -> np.ndarray:
        """Unscaled codes (..., k) to (..., *shape)."""
        return (codes @ self.components + self.mean).reshape(*codes.shape[:-1], *self.shape)

    def kept_of(self, states: np.ndarray) -> float:
        """The share of these states' squared distance from the fitted mean that reconstruction keeps."""
        spread = np.square(states.reshape(len(states), -1) - self.mean).sum(dtype=np.float64)
        return min(1.0, float(np.square(self.project(states)).sum(dtype=np.float64) / spread)) if spread else 1.0

    def to_bytes(self) -> bytes:
        """An npz file, without pickles."""
        return self._file

    @cached_property
    def _file(self) -> bytes:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        file = io.BytesIO()
        np.savez_compressed(file, allow_pickle=False, **{name: v for name, v in values.items() if v is not None})
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as file:
                values = {field.name: file[field.name] for field in fields(cls) if field.name in file}
            values = {name: value if value.ndim else float(value) for name, value in values.items()}
            values["shape"] = tuple(values["shape"].tolist())
            basis = cls(**values)
            if not basis.components.shape == (len(basis.variances), *basis.mean.shape) or (
                basis.mean.shape != (np.prod(basis.shape),)
            ):
                raise ValueError("its arrays disagree in size")
        except (ValueError, TypeError, KeyError, AttributeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"the PCA basis is damaged: {error}") from error
        basis.__dict__["_file"] = content  # every saved policy carries the file; compressing it again is slow
        return basis
