"""Running a function of tensors on a GPU as one CUDA graph, in place of hundreds of kernel launches."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_EAGER_CALLS = 3  # the libraries choose kernels and allocate in the first calls, which a capture forbids


class Graphed:
    """Takes host arrays of fixed shapes. Its result stays on the GPU, and the next call overwrites it."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function, self.calls = function, 0
        self.graph, self.stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self.inputs: list[Tensor] = []

    def __call__(self, *arrays: np.ndarray) -> Tensor:
        inputs = [torch.from_numpy(array) for array in arrays]
        self.inputs = self.inputs or [torch.empty_like(tensor, device="cuda") for tensor in inputs]
        for fixed, tensor in zip(self.inputs, inputs, strict=True):
            fixed.copy_(tensor, non_blocking=True)
        self.calls += 1
        if self.calls <= _EAGER_CALLS + 1:
            self._prepare()
        if self.calls > _EAGER_CALLS:
            self.graph.replay()
        return self.result

    def _prepare(self) -> None:
        torch.cuda.synchronize()
        capturing = self.calls > _EAGER_CALLS
        with torch.cuda.graph(self.graph, stream=self.stream) if capturing else torch.cuda.stream(self.stream):
            self.result = self.function(*self.inputs)
        torch.cuda.synchronize()
