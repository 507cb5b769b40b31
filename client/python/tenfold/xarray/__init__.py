"""Tenfold behind xarray. `enable()` makes plain xarray code lazy and exact on Tenfold's files.

Importing this module changes nothing, but for giving every DataArray and Dataset `.tenfold`.
"""

from tenfold.xarray._accessor import Accessor, Batch, Pending
from tenfold.xarray._open import open_dataset
from tenfold.xarray._switch import Enabled, disable, enable

__all__ = ["Accessor", "Batch", "Enabled", "Pending", "disable", "enable", "open_dataset"]
