"""Ill-posed problems from outside the gallery."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from common import Array


def midpoints(n: int) -> Array:
    return (np.arange(n) + 0.5) / n


def offsets(m: int, n: int) -> Array:
    """s - t, for m points s and n points t of the unit interval."""
    return np.subtract.outer(midpoints(m), midpoints(n))


def bump(t: Array, centre: float, width: float) -> Array:
    return np.exp(-0.5 * ((t - centre) / width) ** 2)


def spikes(n: int, count: int) -> Array:
    random, x = np.random.default_rng(n), np.zeros(n)
    x[random.choice(n, count, replace=False)] = random.uniform(0.3, 1, count)
    return x


def picture() -> tuple[Array, Array]:
    """The distances between 24×24 pixels, and a scene of a bump and a disc."""
    east, north = (axis.ravel() for axis in np.meshgrid(midpoints(24), midpoints(24)))
    distance = np.hypot(np.subtract.outer(east, east), np.subtract.outer(north, north))
    scene = bump(np.hypot(east - 0.35, north - 0.4), 0, 0.12) + (np.hypot(east - 0.7, north - 0.7) < 0.15)
    return distance, scene


def kernels() -> Iterator[tuple[str, Array, Array]]:
    """Each name, matrix and solution."""
    t = midpoints(100)
    yield "wing", t * np.exp(-np.outer(t, t**2)), (abs(t - 0.5) < 1 / 6).astype(np.float64)
    yield "moments", t ** np.arange(20.0)[:, None], t * (1 - t) + bump(t, 0.7, 0.15)

    lag = offsets(300, 300) / 0.01
    yield "Ricker wavelet", (1 - lag**2) * np.exp(-(lag**2) / 2), spikes(300, 12)
    yield "motion blur", (abs(offsets(250, 250)) < 0.03).astype(np.float64), spikes(250, 15)
    yield "Lorentzian lines", 1 / (1 + (offsets(400, 200) / 0.02) ** 2), spikes(200, 8)

    t = midpoints(200)
    chords = np.sqrt(np.maximum(0, np.linspace(0, 1, 201) ** 2 - t[:, None] ** 2))
    yield "Abel", np.diff(chords), bump(t, 0, 0.2) + bump(t, 0.6, 0.08)
    yield "band limit", np.sinc(20 * offsets(60, 200)), bump(t, 0.3, 0.05) - bump(t, 0.6, 0.1)

    t = midpoints(500)
    yield "running sum", np.tri(500), np.where(t < 0.4, t, 1 - t**2)

    t = midpoints(60)
    decays = np.exp(-np.outer(5 * midpoints(1000), 10 ** (2.5 - 3 * t)))
    yield "relaxation times", decays, bump(t, 0.35, 0.06) + 0.6 * bump(t, 0.7, 0.08)

    east, north = (axis.ravel() for axis in np.meshgrid(midpoints(20), midpoints(20)))
    squares = np.subtract.outer(east, east) ** 2 + np.subtract.outer(north, north) ** 2
    block = (abs(east - 0.4) < 0.2) & (abs(north - 0.6) < 0.15)
    yield "downward continuation", (squares + 0.15**2) ** -1.5, block.astype(np.float64)

    distance, scene = picture()
    yield "defocus", (distance < 0.1).astype(np.float64), scene
    yield "heat sources", np.log(2 / np.hypot(distance[::2], 0.03)), scene


def held_out_kernels() -> Iterator[tuple[str, Array, Array]]:
    """The same, for problems that had no part in setting the rule. Keep it so."""
    t = midpoints(150)
    energy = 16 * t - 8
    propagators = np.exp(-np.outer(10 * midpoints(80), energy)) / (1 + np.exp(-10 * energy))
    yield "analytic continuation", propagators, bump(energy, -2, 1) + 0.7 * bump(energy, 1.5, 0.7)

    t = midpoints(80)
    phase = np.outer(12 * midpoints(300), 0.1 + t)
    form_factors = (3 * (np.sin(phase) - phase * np.cos(phase)) / phase**3) ** 2
    yield "particle sizes", form_factors, bump(np.log(t), -0.9, 0.3)

    t = midpoints(120)
    depth = np.exp(8 * offsets(30, 120))
    yield "atmospheric sounding", depth * np.exp(-depth), 1 + abs(t - 0.3) - 1.5 * np.maximum(0, t - 0.75)

    t = midpoints(200)
    lag = offsets(200, 200) / 0.05
    yield "magnetic dipoles", (1 - lag**2) / (1 + lag**2) ** 2, np.sign(np.sin(14 * t**1.3))

    t = midpoints(400)
    lag = np.maximum(0, offsets(400, 400) + 0.5 / 400)
    yield "tracer washout", lag * np.exp(-lag / 0.03), t**2 * np.exp(-12 * t) + 1e-3 * bump(t, 0.6, 0.05)
    yield "ringing sensor", np.sin(60 * lag) * np.exp(-lag / 0.1), spikes(400, 10)

    t = midpoints(22)
    east, north = (axis.ravel() for axis in np.meshgrid(t, t))
    dx, dy = np.subtract.outer(east, east), np.subtract.outer(north, north)
    ring = bump(np.hypot(east - 0.5, north - 0.45), 0.25, 0.06)
    yield "turbulent seeing", (1 + (dx**2 + dy**2) / 0.08**2) ** -2.5, ring + (east < 0.2)

    t = midpoints(30)
    sensors = (axis.ravel() for axis in np.meshgrid(t, midpoints(16)))
    dx, dy = (
        np.subtract.outer(sensor, source) for sensor, source in zip(sensors, (east, north), strict=True)
    )
    yield "drifting plume", bump(dx, 0.05, 0.09) * bump(dy, 0, 0.05), ring * east
