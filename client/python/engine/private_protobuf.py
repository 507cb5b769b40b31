"""Gives the module a copy of libprotobuf beside it, under names that no other library has.

    private_protobuf.py PATCHELF NM MODULE LIBPROTOBUF

Builds of PyTorch, ONNX and grpcio load other versions of libprotobuf. Its symbols carry no version,
and some are unique in a process even if loaded locally, so whichever came second would crash.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PRIVATE_NAME = "libtenfold_protobuf.so"


def run(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True).strip()


def main(patchelf: Path, nm: Path, module: Path, library: Path) -> None:
    private = module.with_name(PRIVATE_NAME)
    shutil.copyfile(library, private)
    symbols = run(nm, "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    with tempfile.NamedTemporaryFile("w") as renames:
        renames.writelines(f"{name} tenfold_{name}\n" for name in symbols if "protobuf" in name)
        renames.flush()
        for file in (private, module):
            run(patchelf, "--rename-dynamic-symbols", renames.name, file)
    run(patchelf, "--set-soname", PRIVATE_NAME, private)
    run(patchelf, "--set-rpath", library.parent, private)
    run(
        patchelf, "--replace-needed", run(patchelf, "--print-soname", library), PRIVATE_NAME, module
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
