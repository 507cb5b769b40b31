"""Fails if a source file includes a header from a layer that its own folder does not link.

A layer is a folder with a CMakeLists.txt. Usage: check_layers.py [ROOT]
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

TOP_FOLDERS = ("core", "proto", "server", "client")
# Public headers are included by the names under which they are installed.
INSTALLED_AS = {"tenfold/client/": "client/cpp/", "tenfold/v1/": "proto/", "tenfold/": ""}
GRPC = Path("gRPC")
IGNORED = re.compile(r"#[^\n]*|if\(TENFOLD_BUILD_TESTS\).*?endif\(\)", re.DOTALL)


def linked_layers(root: Path) -> dict[Path, set[Path]]:
    """Each layer, with all that lie below it."""
    texts = {
        lists.parent.relative_to(root): IGNORED.sub("", lists.read_text())
        for top in TOP_FOLDERS
        for lists in (root / top).rglob("CMakeLists.txt")
    }
    declared = r"(?:tenfold_layer\(|tenfold_library\(|add_library\(tenfold_)(\w+)"
    homes = {name: layer for layer, text in texts.items() for name in re.findall(declared, text)}
    direct = {}
    for layer, text in texts.items():
        names = re.findall(r"(?<!add_library\()tenfold::(\w+)", text)
        names += " ".join(re.findall(r"tenfold_layer\(\w+([\w\s]*)\)", text)).split()
        direct[layer] = {homes[name] for name in names if name in homes} - {layer}
        if "gRPC::grpc++" in text:
            direct[layer].add(GRPC)
    below: dict[Path, set[Path]] = {GRPC: set()}
    for layer in graphlib.TopologicalSorter(direct).static_order():
        lower = direct.get(layer, set())
        below[layer] = lower.union(*(below[other] for other in lower))
    return below


def wrong_includes(root: Path) -> Iterator[str]:
    below = linked_layers(root)

    def layer_of(path: Path) -> Path | None:
        return next((folder for folder in path.parents if folder in below), None)

    for source in sorted(file for top in TOP_FOLDERS for file in (root / top).rglob("*")):
        own = layer_of(source.relative_to(root))
        if source.suffix not in (".h", ".cc") or own is None:
            continue
        for header in re.findall(r'^#include ["<](.+)[">]', source.read_text(), re.MULTILINE):
            prefix = next((start for start in INSTALLED_AS if header.startswith(start)), "")
            path = Path(INSTALLED_AS.get(prefix, "") + header.removeprefix(prefix))
            layer = GRPC if header.startswith("grpcpp/") else layer_of(path)
            if layer is not None and layer != own and layer not in below[own]:
                yield f"{source.relative_to(root)}: {header} is in {layer}, not linked by {own}"


if __name__ == "__main__":
    faults = list(wrong_includes(Path(sys.argv[1] if len(sys.argv) > 1 else ".")))
    sys.exit("\n".join(faults) or None)
