"""Running a function of tensors on a GPU as one CUDA graph, in place of hundreds of kernel launches."""

import gc
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

_EAGER_CALLS = 3  # the libraries choose kernels and allocate in the first calls, which a capture forbids


class Graphed:
    """Calls `function` with copies of host arrays on `device`. On a GPU, the next call overwrites the result."""

    def __init__(self, function: Callable[..., Any], device: torch.device) -> None:
        self.function, self.device = function, device
        self.graphs: dict[tuple, _Graph] = {}  # by the shapes of the arguments

    def __call__(self, *arrays: np.ndarray) -> Any:
        if self.device.type == "cpu":
            # Torch aligns a copy, so BLAS rounds alike wherever a seed's arrays lie among those of other seeds.
            return self.function(*(torch.from_numpy(array).clone() for array in arrays))
        if (shapes := tuple(array.shape for array in arrays)) not in self.graphs:
            self.graphs[shapes] = _Graph(self.function, [torch.from_numpy(array).to(self.device) for array in arrays])
        return self.graphs[shapes](arrays)


class _Graph:
    """A function that waits for the GPU, as `.item()` does, cannot be captured, and goes on running eagerly."""

    def __init__(self, function: Callable[..., Any], inputs: list[Tensor]) -> None:
        self.function, self.inputs, self.stream = function, inputs, torch.cuda.Stream()
        self.graph: torch.cuda.CUDAGraph | None = None
        self.calls, self.capturable = 0, True

    def __call__(self, arrays: tuple[np.ndarray, ...]) -> Any:
        for fixed, array in zip(self.inputs, arrays, strict=True):
            fixed.copy_(torch.from_numpy(array), non_blocking=True)
        self.calls += 1
        if self.calls <= _EAGER_CALLS:
            return self._warm_up()
        if self.capturable and self.graph is None:
            self._capture()
        if self.graph is None:
            return self.function(*self.inputs)
        self.graph.replay()
        return self.result

    def _warm_up(self) -> Any:
        """Run on the stream that will capture. The last such run tells whether the function waits for the GPU."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream), warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                result = self.function(*self.inputs)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        torch.cuda.synchronize()
        self.capturable = not any("called a synchronizing" in str(warning.message) for warning in caught or ())
        return result

    def _capture(self) -> None:
        # The collector frees the graphs of earlier trials, and freeing one during a capture would ruin the capture.
        gc.disable()
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.stream(self.stream), torch.cuda.graph(graph, stream=self.stream):
                self.result = self.function(*self.inputs)
            self.graph = graph
        except RuntimeError:  # nothing that was captured has run, so the eager call that follows starts afresh
            self.capturable = False
        finally:
            gc.enable()
