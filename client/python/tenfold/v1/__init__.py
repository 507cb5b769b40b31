"""Where a program's own stubs, generated from Tenfold's protos, are imported from.

protoc puts them in a folder tenfold/v1, which this package would otherwise hide.
"""

import sys
from pathlib import Path

__path__ = [str(folder) for entry in sys.path if (folder := Path(entry, "tenfold", "v1")).is_dir()]
