"""Reconstructs the tooth from 20 angles, with smoothing and with total variation, and draws the two images.

    python tooth_edges.py tooth.h5 --picture ../docs/tooth.png

The data are TomoPy's tooth.h5 (copyright 2013-2019 UChicago Argonne, LLC).
"""

import argparse
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from tooth import AXIS, Array, projector, read_sinogram

import tikho

ANGLES = 20


def stored(operator: Any) -> Any:
    """One angle's projector as a sparse matrix, whose products are much quicker. A pixel meets one even
    detector and one odd one. For each kind, one back-projection finds its share, and another its number."""
    rays, pixels = np.arange(operator.shape[0]), np.arange(operator.shape[1])
    parts = []
    for parity in 0, 1:
        chosen = 1.0 * (rays % 2 == parity)
        shares = operator.rmatvec(chosen)
        seen = shares > 1e-9
        found = np.round(operator.rmatvec(chosen * rays)[seen] / shares[seen]).astype(int)
        parts.append(sparse.csr_matrix((shares[seen], (found, pixels[seen])), operator.shape))
    return parts[0] + parts[1]


def write_png(grey: Array, path: str) -> None:
    """From 0 for black to 1 for white. Each row of a PNG starts with a byte that names no filter."""
    rows = np.pad(np.round(255 * np.clip(grey, 0, 1)).astype(np.uint8), ((0, 0), (1, 0)))
    header = struct.pack(">IIBBBBB", *grey.shape[::-1], 8, 0, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes(), 9), b"IEND"
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def draw(left: Array, right: Array, path: str) -> None:
    """Side by side, on one scale of grey."""
    white = np.quantile([left, right], 0.995)
    pair = np.hstack([left / white, np.ones((len(left), 2)), right / white])
    write_png(pair, path)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file")
    parser.add_argument("--binning", type=int, default=2, help="detectors to a pixel; it must divide 640")
    parser.add_argument("--picture", help="a PNG file for the images")
    arguments = parser.parse_args()

    sinogram, angles = read_sinogram(arguments.file, arguments.binning)
    axis, side = (AXIS + 0.5) / arguments.binning - 0.5, 400 // arguments.binning
    used = np.isin(np.arange(len(angles)), np.arange(ANGLES) * (len(angles) // ANGLES))
    A = sparse.vstack(
        [stored(projector(angle, sinogram.shape[1], axis, side)) for angle in angles[used, None]]
    )
    unseen = projector(angles[~used], sinogram.shape[1], axis, side)

    images = []
    for penalty in "diff1", "tv":
        result = tikho.solve(A, sinogram[used].ravel(), shape=(side, side), penalty=penalty, lower=0)
        error = np.linalg.norm(unseen @ result.x - sinogram[~used].ravel()) / np.linalg.norm(sinogram[~used])
        print(f"{penalty}: alpha {result.alpha:.3g}; the other angles have a relative error of {error:.4f}")
        images.append(result.x.reshape(side, side))
    if arguments.picture:
        draw(images[0], images[1], arguments.picture)


if __name__ == "__main__":
    main()
