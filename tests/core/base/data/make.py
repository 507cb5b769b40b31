"""Has NumPy write the files beside this script, which formats_test.cc reads."""

from pathlib import Path

import ml_dtypes
import numpy as np


def main() -> None:
    here = Path(__file__).parent
    table = np.arange(6).reshape(2, 3)
    for major in (1, 2, 3):
        with (here / f"version{major}.npy").open("wb") as file:
            np.lib.format.write_array(file, table.astype("<f4"), version=(major, 0))
    np.save(here / "fortran.npy", np.asfortranarray(np.arange(24, dtype=">i2").reshape(2, 3, 4)))
    np.save(here / "big_complex.npy", np.array([1 + 2j, 3 - 4j], dtype=">c8"))
    np.save(here / "scalar.npy", np.array(2.5, dtype=">f8"))
    np.save(here / "empty.npy", np.zeros((0, 3), dtype=bool))
    np.save(here / "objects.npy", np.array([None, 1], dtype=object))
    np.save(here / "structured.npy", np.zeros(2, dtype=[("x", "<f4"), ("y", "<i2")]))
    np.save(here / "text.npy", np.array(["ab"]))
    np.save(here / "bfloat16.npy", table.astype(ml_dtypes.bfloat16))
    np.savez(here / "archive.npz", table=table)


if __name__ == "__main__":
    main()
