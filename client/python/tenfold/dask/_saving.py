"""Saves a Zarr store from Dask's workers, each of which writes its own chunks into one draft."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from tenfold._client import Client
from tenfold._save import Draft
from tenfold._tensor import LazyTensor
from tenfold.dask._engines import reopened
from tenfold.dask._stages import Box, Stages


def add_writes(
    stages: Stages, draft: Draft, tensors: Mapping[str, LazyTensor], **options: Any
) -> list[Any]:
    """The keys of tasks that write every chunk. Variables that are cut alike share their reads."""
    alike: dict[Any, list[str]] = {}
    for name, tensor in tensors.items():
        if tensor.size:
            alike.setdefault(stages.cut(tensor, draft.chunks[name]), []).append(name)
    keys = []
    for chunks, names in alike.items():
        write = functools.partial(_write, draft, names, options)
        keys += stages.each_box([tensors[name] for name in names], chunks, write)
    return keys


# The rest runs on the workers.


def begin(
    path: str, variables: Mapping[str, Any], options: dict[str, Any], client: Client
) -> Draft:
    def moved(given: Any) -> Any:
        return (
            given._replace(data=reopened(given.data, client))
            if hasattr(given, "_replace")
            else reopened(given, client)
        )

    coords = {name: moved(given) for name, given in (options.get("coords") or {}).items()}
    opened = {name: moved(given) for name, given in variables.items()}
    return client.begin_save(path, opened, **{**options, "coords": coords})


def _write(
    draft: Draft,
    names: list[str],
    options: dict[str, Any],
    box: Box,
    client: Client,
    tensors: list[LazyTensor],
) -> None:
    boxes = {name: tensor[(*box, ...)] for name, tensor in zip(names, tensors, strict=True)}
    draft._replace(client=client).write(boxes, [side.start for side in box], **options)


def commit(draft: Draft, timeout: float | None, client: Client) -> None:
    draft._replace(client=client).commit(timeout=timeout)


def abandon(draft: Draft, timeout: float | None, client: Client) -> None:
    draft._replace(client=client).abandon(timeout=timeout)
