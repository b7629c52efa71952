"""Whether recordings from known directions fit an array's description, and if not, what would."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from bltools.geometry.directions import to_vectors
from bltools.localize.classical import ClassicalEstimator

TOLERANCE = 15.0
CLEARLY_BETTER = 1.12
FAINT = 0.1


def diagnose(
    estimator: ClassicalEstimator, evidence: np.ndarray, truth: np.ndarray, channels: Sequence[int]
) -> tuple[bool, list[str]]:
    """Whether all is well, and findings in words, from the evidence of recordings and their true directions."""
    ambiguity, count = estimator.ambiguity, len(channels)

    def misfit(azimuth: np.ndarray, elevation: np.ndarray) -> float:
        return float(ambiguity.errors(to_vectors(azimuth, elevation), truth)[0].max())

    def heard(changed: np.ndarray) -> tuple[float, float]:
        found = estimator.decide(np.ascontiguousarray(changed))
        return found.confidence.mean(), misfit(found.azimuth[:, 0], found.elevation[:, 0])

    changes = {}
    for a, b in combinations(range(count), 2):
        order = np.arange(count)
        order[[a, b]] = b, a
        changes[f"channels {channels[a]} and {channels[b]} are swapped"] = heard(evidence[..., order])
    for mic, channel in enumerate(channels):
        changes[f"channel {channel} is inverted"] = heard(
            evidence * np.where(np.arange(count) == mic, -1, 1).astype("f4")
        )
    coherence, error = heard(evidence)
    best = max(value for value, _ in changes.values())
    if max(coherence, best) < FAINT:
        return False, ["no single source stands out; record a loud sound nearer the array, and check --channels"]
    fitting = [change for change, (value, miss) in changes.items() if value > 0.95 * best and miss <= TOLERANCE]
    if best > CLEARLY_BETTER * coherence:
        likely = fitting or [max(changes, key=lambda change: changes[change][0])]
        return False, [
            f"likely, {' or '.join(likely)}: undoing that raises the coherence from {coherence:.2f} to {best:.2f}"
        ]
    if error <= TOLERANCE:
        hint = ["one direction cannot rule out a mirror through it; add one a quarter turn away"]
        return True, [f"the geometry fits, to {error:.0f}°", *hint * (len(truth) == 1 and not ambiguity.is_line)]

    found = estimator.decide(evidence)
    azimuth, elevation = found.azimuth[:, 0], found.elevation[:, 0]
    if ambiguity.is_line:
        vectors = to_vectors(azimuth, elevation)
        reversed_error = ambiguity.errors(-vectors, truth)[0].max()
        causes = ["the channels are in reverse order"] * int(reversed_error <= TOLERANCE)
    else:
        true, measured = truth[:, 0] + 1j * truth[:, 1], np.exp(1j * np.radians(azimuth))
        turn, axis = np.angle([(measured * true.conj()).sum(), (measured * true).sum()], deg=True)
        causes = [f"the array is rotated: it reports azimuths {turn:+.0f}° off"] * (
            misfit(azimuth - turn, elevation) <= TOLERANCE
        )
        mirrored = f"it is mirrored about the {axis / 2 % 180:.0f}° line, as when seen from the other side"
        causes += [mirrored] * (misfit(axis - azimuth, elevation) <= TOLERANCE)
    causes += fitting
    findings = [f"the direction is off by {error:.0f}°"]
    findings.append(f"likely, {'; or '.join(causes)}" if causes else "no rotation, mirror or swap explains it")
    return False, findings + ["a recording from another direction would tell these apart"] * (len(causes) > 1)
