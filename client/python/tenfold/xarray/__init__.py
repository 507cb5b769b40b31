"""Opens files as xarray Datasets. Importing it gives every DataArray and Dataset `.tenfold`."""

from tenfold.xarray._accessor import Accessor, Batch, Pending
from tenfold.xarray._open import open_dataset

__all__ = ["Accessor", "Batch", "Pending", "open_dataset"]
