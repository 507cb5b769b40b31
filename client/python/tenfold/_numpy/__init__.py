"""NumPy's functions on lazy tensors, with NumPy's meaning. Each module registers its own."""

from tenfold._numpy import elementwise, indexing, products, reductions, shapes
from tenfold._numpy.array import LazyArray
from tenfold._numpy.dispatch import FallbackWarning

__all__ = [
    "FallbackWarning",
    "LazyArray",
    "elementwise",
    "indexing",
    "products",
    "reductions",
    "shapes",
]
