"""Networks that are tied to one array and answer for one short frame: their outputs, their loss, and pooling."""

import numpy as np
import torch
from torch.nn import functional

from bltools.errors import InputError
from bltools.geometry.ambiguity import Ambiguity
from bltools.geometry.arrays import describe
from bltools.geometry.directions import angle_between
from bltools.localize.estimator import Estimates, Sources
from bltools.models.batches import Batch
from bltools.models.network import Network, mirrored
from bltools.storage.audio import resample

TARGETS = ("one-hot", "gibbs")
USUAL_ERROR = np.radians(8)


class FrameNetwork(Network):
    """`classes` is None for regression, which gives a vector with or without `elevation`."""

    shortest: int
    """The fewest samples that it can answer for."""
    overlap: int
    """The samples that the frames of a longer window share."""
    frames_at_once: int
    """As many as fit a CPU's cache."""

    def __init__(
        self, mics: np.ndarray, sample_rate: int, frame: int, classes: int | None, target: str, elevation: bool
    ) -> None:
        super().__init__()
        self.config = {"frame": frame, "classes": classes, "target": target, "elevation": elevation}
        self.mics, self.sample_rate, self.frame, self.target = mics, sample_rate, frame, target
        self.ambiguity, self.is_classifier, self.elevation = Ambiguity(mics), classes is not None, elevation
        axes = np.eye(3) if elevation else self.ambiguity.plane
        self.outputs = axes if classes is None else self.ambiguity.classes(classes)
        """The unit vector that each output stands for."""

    def inherit(self, old: "FrameNetwork") -> None:
        """Take the weights of one with other outputs. After a regression, these start by pointing where it does."""
        weights = old.state_dict()
        if not np.array_equal(old.outputs, self.outputs):
            width = np.radians(angle_between(*self.outputs[:2]))
            sharpness = 1 / (width**2 / 4 + USUAL_ERROR**2) if self.is_classifier else 1
            turn = self.tensor(sharpness * self.outputs @ old.outputs.T)
            for name in ("dense.weight", "dense.bias"):
                weights[name] = self.state_dict()[name] if old.is_classifier else turn @ weights[name]
        self.load_state_dict(weights)

    def chances(self, frames: torch.Tensor) -> torch.Tensor:
        """(frames, outputs): each class's probability, or the parts of the vector."""
        return self(frames).softmax(dim=1) if self.is_classifier else self(frames)

    def pointing(self, chances: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Unit vectors and confidences."""
        outputs, mirror = chances.new_tensor(self.outputs), chances.new_tensor(self.ambiguity.mirror)
        if self.is_classifier:
            return outputs[chances.argmax(dim=1)], chances.amax(dim=1)
        return mirrored(functional.normalize(chances @ outputs), mirror), chances.norm(dim=1).clamp(max=1)

    def loss(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        out, outputs = self(self.tensor(batch.audio)), self.tensor(self.outputs)
        truth = self.ambiguity.fold(batch.directions[:, 0])
        if not self.is_classifier:
            return (out - functional.normalize(self.tensor(truth @ self.outputs.T))).norm(dim=1).mean(), out @ outputs
        if self.target == "gibbs":
            widths = self.ambiguity.errors(truth[:, None], self.outputs)[0] / angle_between(*self.outputs[:2])
            target = self.tensor(-(widths**2)).softmax(dim=1)
        else:
            target = torch.as_tensor(self.ambiguity.class_of(truth, len(outputs)), device=self.device)
        return functional.cross_entropy(out, target), outputs[out.argmax(dim=1)]

    def estimator(self, mics: np.ndarray, sample_rate: int, samples: int, sources: Sources) -> "FrameEstimator":
        if mics.shape != self.mics.shape or np.abs(mics - self.mics).max() > 0.02 * np.abs(self.mics).max():
            other = ", in another order or orientation" * (describe(mics) == describe(self.mics))
            raise InputError(
                f"the model was trained for {describe(self.mics)}, but the input has {describe(mics)}{other}; "
                "train on this array, or leave out --model"
            )
        if samples * self.sample_rate / sample_rate < self.shortest - 0.5:
            raise InputError(f"this model needs windows of at least {self.shortest / self.sample_rate:.3g} s")
        return FrameEstimator(self, sample_rate)


class FrameEstimator:
    """Pools the frames of a window, the louder with more weight. The evidence is (windows, outputs + 1)."""

    def __init__(self, network: FrameNetwork, sample_rate: int) -> None:
        self.network, self.sample_rate = network, sample_rate

    @torch.inference_mode()
    def gather(self, windows: np.ndarray) -> np.ndarray:
        network = self.network
        windows = resample(windows, self.sample_rate, network.sample_rate)
        size = min(network.frame, windows.shape[2])
        count = 1 + -(-(windows.shape[2] - size) // (size - network.overlap))
        starts = np.linspace(0, windows.shape[2] - size, count).astype(int)
        frames = np.lib.stride_tricks.sliding_window_view(windows, size, axis=2).swapaxes(1, 2)[:, starts]
        flat = network.tensor(frames).flatten(0, 1)
        out = torch.cat(
            [network.chances(part) for part in flat.split(1024 if flat.is_cuda else network.frames_at_once)]
        )
        out = functional.pad(out, (0, 1), value=1)
        weights = flat.std(dim=2).mean(dim=1, keepdim=True)
        return (out * weights).unflatten(0, (-1, count)).sum(dim=1).double().cpu().numpy()

    def merge(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first + second

    def means(self, evidence: np.ndarray) -> np.ndarray:
        return evidence[:, :-1] / np.maximum(evidence[:, -1:], 1e-300)

    def decide(self, evidence: np.ndarray) -> Estimates:
        network = self.network
        vectors, confidence = (x.numpy()[:, None] for x in network.pointing(torch.from_numpy(self.means(evidence))))
        return Estimates(*network.ambiguity.report(vectors, network.elevation), confidence)
