"""Tracks from the estimates of one window after another. Each is a Kalman filter of a direction and its velocity."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bltools.errors import within
from bltools.scoring.matching import assign

GATE = 3.5
"""An estimate can join a track within so many standard deviations."""

FASTEST = math.radians(30)
"""The spread of a new track's unknown velocity, in radians a second."""

LIVELINESS = np.array([1, 0.3])[:, None, None]
"""Sources move far more to the side than up or down."""

DOUBT = 30
COASTING_SECONDS = 2.0
TRIAL_SECONDS = 0.75
MEMORY_SECONDS = 0.6
SAME_PLACE = math.radians(12)


@dataclass(frozen=True)
class Tracking:
    """The docstring of `track` explains each."""

    sources: int = 4
    accuracy: float = 3
    agility: float = 25
    start: float = 0.9
    bridge: float = 2

    def __post_init__(self) -> None:
        within("--sources", self.sources, 1, 16)
        within("--accuracy", self.accuracy, 0.01, 90, " degrees")
        within("--agility", self.agility, 0, 1e4, " degrees a second")
        within("--start", self.start, 0, 1000)
        within("--bridge", self.bridge, 0, 3600, " seconds")

    def variance(self, confidence: np.ndarray) -> np.ndarray:
        """In radians squared. It grows as that of the built-in model's errors does."""
        return math.radians(self.accuracy) ** 2 * (1 + DOUBT * (1 - confidence)) / confidence**2


@dataclass
class Track:
    """Each way along the sphere, level and upward, has a covariance of the angle and of its rate."""

    direction: np.ndarray
    covariance: np.ndarray
    heard: float
    evidence: float  # the sum of its estimates' confidences
    confidence: float
    strength: float  # as `evidence`, but the older count less
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))
    id: int = -1  # until it has started

    def advance(self, seconds: float, agility: float) -> None:
        slowing = math.exp(-seconds / COASTING_SECONDS)
        step = np.array([[1, COASTING_SECONDS * (1 - slowing)], [0, slowing]])
        wandering = agility**2 * np.array([[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]])
        self.covariance = step @ self.covariance @ step.T + LIVELINESS**2 * wandering
        self._move(step[0, 1] * self.velocity, slowing * self.velocity)
        self.strength *= math.exp(-seconds / MEMORY_SECONDS)

    def hear(self, direction: np.ndarray, variance: float, confidence: float, time: float) -> None:
        x, y, z = self.direction.tolist()
        x += 1e-12
        ways = np.array([[-y, x, 0], [-z * x, -z * y, x * x + y * y]]) / math.hypot(x, y)
        surprise, spread = ways @ direction, self.covariance[:, 0, 0]
        # The farther off an estimate is, the likelier that it is a bad one, so it counts less.
        variance *= max(1, (surprise**2 / (spread + variance)).sum() / 4)
        gain = self.covariance[:, 0] / (spread + variance)[:, None]
        self.covariance = self.covariance - gain[:, :, None] * self.covariance[:, None, 0]
        shift, push = gain.T * surprise @ ways
        self._move(shift, self.velocity + push)
        self.heard, self.evidence, self.strength = time, self.evidence + confidence, self.strength + confidence
        self.confidence += confidence * (confidence - self.confidence) / (confidence + 2 * self.confidence)

    def _move(self, by: np.ndarray, velocity: np.ndarray) -> None:
        moved = self.direction + by
        self.direction = moved / math.sqrt(moved @ moved)
        self.velocity = velocity - (velocity @ self.direction) * self.direction


class Tracker:
    """For one recording. It uses nothing later than the window that it is given."""

    def __init__(self, options: Tracking) -> None:
        self.options, self.time = options, -math.inf
        self.tracks: list[Track] = []
        self.ended: dict[int, np.ndarray] = {}
        self.started = 0

    def step(self, time: float, directions: np.ndarray, confidences: np.ndarray) -> list[Track]:
        """The strongest tracks, by id, after the estimates (estimates, 3) of the window at this time."""
        options = self.options
        for track in self.tracks:
            if time - track.heard > (TRIAL_SECONDS if track.id < 0 else options.bridge) and track.heard < self.time:
                self._end(track)
        self.tracks = [track for track in self.tracks if track.evidence]
        for track in self.tracks:
            track.advance(time - self.time, math.radians(options.agility))
        self.time = time

        confidences = np.maximum(confidences, 1e-3)
        variances = options.variance(confidences)
        free = np.ones(len(directions), bool)
        for is_started in (True, False):  # tracks on trial get only what the others leave
            tracks, rest = [track for track in self.tracks if (track.id >= 0) == is_started], np.flatnonzero(free)
            for track, index in zip(tracks, _pair(tracks, directions[rest], variances[rest], options), strict=True):
                if index >= 0:
                    track.hear(directions[rest[index]], variances[rest[index]], confidences[rest[index]], time)
                    free[rest[index]] = False
        for direction, variance, confidence in zip(directions[free], variances[free], confidences[free], strict=True):
            self.tracks.append(
                Track(
                    direction,
                    np.diag([variance, 0]) + LIVELINESS**2 * np.diag([0, FASTEST**2]),
                    time,
                    confidence,
                    confidence,
                    confidence,
                )
            )
        return self._report()

    def _report(self) -> list[Track]:
        shown: list[Track] = []
        for track in sorted(self.tracks, key=lambda track: -track.strength):
            twin = any(_apart(other.direction, track.direction) < SAME_PLACE for other in shown)
            if track.id < 0 and track.evidence >= self.options.start and not twin and len(shown) < self.options.sources:
                self._start(track, is_room=sum(other.id >= 0 for other in self.tracks) < self.options.sources)
            if track.id >= 0 and track.evidence:
                shown.append(track)
        return sorted(shown, key=lambda track: track.id)

    def _start(self, track: Track, is_room: bool) -> None:
        """It takes over from a weaker track beside it, or from one that ended there. With no room, the weakest ends."""
        others = [other for other in self.tracks if other.id >= 0 and other.evidence]
        near = [other for other in others if _apart(other.direction, track.direction) < SAME_PLACE]
        if near or (not is_room and others):
            self._end(min(near or others, key=lambda other: other.strength))
        gap, nearest = min(((_apart(at, track.direction), n) for n, at in self.ended.items()), default=(np.inf, -1))
        if gap < SAME_PLACE:
            track.id = nearest
            del self.ended[nearest]
        else:
            track.id, self.started = self.started, self.started + 1

    def _end(self, track: Track) -> None:
        if track.id >= 0:
            self.ended[track.id] = track.direction
        track.evidence, track.id = 0, -1


def _apart(first: np.ndarray, second: np.ndarray) -> Any:
    """About the radians between directions. Height counts less, since most arrays measure it poorly."""
    return np.linalg.norm((first - second) * [1, 1, 0.4], axis=-1)


def _pair(tracks: list[Track], directions: np.ndarray, variances: np.ndarray, options: Tracking) -> np.ndarray:
    """Each track's estimate, or -1. An unsure one widens the gate only a little, or noise would keep tracks alive."""
    if not tracks or not len(directions):
        return np.full(len(tracks), -1)
    apart = _apart(np.array([[track.direction] for track in tracks]), directions)
    usual = options.variance(np.array([[track.confidence] for track in tracks]))
    spread = np.array([[track.covariance[0, 0, 0]] for track in tracks]) + np.minimum(variances, 4 * usual)
    is_near = apart**2 < GATE**2 * spread
    if is_near.size == 1:
        return is_near[0] - 1
    return assign(np.where(is_near, apart**2 / spread + 2 * np.log(spread), np.nan)[None])[0]
