"""Lists mounts and folders."""

from __future__ import annotations

from typing import NamedTuple

from tenfold._calls import Query
from tenfold._proto import pb
from tenfold._transport import Transport


class Entry(NamedTuple):
    """A mount, a folder or a dataset."""

    name: str
    #: For `browse` if it is a folder, and else for `open` or `open_all`.
    path: str
    is_folder: bool


class Folder(list[Entry]):
    """What `browse` gives, in order of name."""

    #: Whether the path is itself a file or a Zarr store.
    is_dataset = False


def browse(transport: Transport, path: str, timeout: float | None) -> Folder:
    folder, after = Folder(), ""
    while True:
        request = pb.BrowseRequest(path=path, after=after)
        reply = transport.run(Query("Browse", request, lambda page: page, timeout))
        folder += (Entry(entry.name, entry.path, entry.is_folder) for entry in reply.entries)
        folder.is_dataset, after = reply.is_dataset, reply.next
        if not after:
            return folder
