"""Reconstructs a slice of a tooth from measured X-ray projections, without forming the matrix.

    python tooth.py tooth.h5 --out tooth-run        # then open tooth-run/report.html

The data are TomoPy's tooth.h5 (copyright 2013-2019 UChicago Argonne, LLC).
"""

import argparse
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator

import tikho

Array = NDArray[np.float64]
AXIS = 295.5  # the detector behind the axis of rotation


def read_sinogram(path: str, binning: int) -> tuple[Array, Array]:
    """The attenuation along each ray of the first slice, averaged over bins of detectors; and the angles."""
    with h5py.File(path) as file:
        data, dark, white = (file[f"exchange/{name}"][:, 0] for name in ("data", "data_dark", "data_white"))
        angles = np.radians(file["exchange/theta"][:])
    attenuation = -np.log((data - dark.mean(0)) / (white.mean(0) - dark.mean(0)))
    return attenuation.reshape(len(angles), -1, binning).mean(2, dtype=np.float64), angles


def projector(angles: Array, detectors: int, axis: float, side: int) -> Any:
    """Parallel beams through side x side pixels. Each pixel is shared between the two nearest detectors."""
    y, x = np.mgrid[:side, :side].reshape(2, -1) - (side - 1) / 2
    position = axis + np.outer(np.cos(angles), x) + np.outer(np.sin(angles), y)
    position = np.clip(position + 1, 0, detectors + 1)  # a spare detector at each end takes what misses
    padded = (len(angles), detectors + 3)
    below = position.astype(np.intp)
    share = position - below
    below += padded[1] * np.arange(len(angles))[:, None]

    def project(image: Array) -> Array:
        upper = np.bincount(below.ravel(), (share * image).ravel(), np.prod(padded))
        rays = np.bincount(below.ravel(), np.tile(image, len(angles)), np.prod(padded)) - upper
        rays[1:] += upper[:-1]
        return np.asarray(rays.reshape(padded)[:, 1:-2].ravel(), np.float64)

    def back_project(sinogram: Array) -> Array:
        rays = np.pad(sinogram.reshape(len(angles), detectors), ((0, 0), (1, 2))).ravel()
        return np.asarray((rays[below] + share * np.diff(rays)[below]).sum(0))

    return LinearOperator((len(angles) * detectors, side * side), project, back_project, dtype=np.float64)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file")
    parser.add_argument("--binning", type=int, default=4, help="detectors to a pixel; it must divide 640")
    parser.add_argument("--out", help="a folder for the results")
    arguments = parser.parse_args()

    sinogram, angles = read_sinogram(arguments.file, arguments.binning)
    detectors = sinogram.shape[1]
    axis, side = (AXIS + 0.5) / arguments.binning - 0.5, 400 // arguments.binning

    # Every other angle is kept back, to show how well the image predicts rays that it has not seen.
    A, unseen = (projector(angles[first::2], detectors, axis, side) for first in (0, 1))
    result = tikho.solve(A, sinogram[::2].ravel(), shape=(side, side))
    error = np.linalg.norm(unseen @ result.x - sinogram[1::2].ravel()) / np.linalg.norm(sinogram[1::2])
    print(f"{result}\nunseen angles have a relative error of {error:.4f}")
    if arguments.out:
        result.save(arguments.out)


if __name__ == "__main__":
    main()
