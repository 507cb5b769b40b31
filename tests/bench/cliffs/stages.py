"""What a call may do to its input before it reduces: a moving window, or a graph with reductions.

Each stage keeps its input's shape and dtype, and is written for Tenfold and for the rival.
"""

import bottleneck
import numbagg
import numpy as np


def _periodic_labels(call, extent):
    return np.arange(extent) % min(call.stage_width, extent)


def ours(call, x):
    axis, kind = call.stage_axis, call.stage
    if kind.startswith("rolling"):
        windows = x.rolling(call.stage_width, axis, min_count=1)
        return getattr(windows, kind.split()[1])()
    match kind:
        case "cumsum":
            return x.cumsum(axis)
        case "difference":
            return x - x.shift(1, axis, fill_value=0)
        case "anomaly":
            return x - x.mean(axis, keepdims=True)
        case "z-score":
            return (x - x.mean(axis, keepdims=True)) / (x.std(axis, keepdims=True) + 1)
    labels = _periodic_labels(call, x.shape[axis])
    by = labels.reshape([-1 if each == axis else 1 for each in range(x.ndim)])
    return x - x.mean(axis, by=by).take(labels, axis)


def rival(call, x, least_float):
    """A statistic is found in `least_float` or wider, and rounded to the input's dtype."""
    axis, kind = call.stage_axis, call.stage
    wide = np.asarray(x, np.promote_types(x.dtype, least_float))

    def rounded(statistic):
        return np.asarray(statistic, x.dtype)

    if kind.startswith("rolling"):
        move = getattr(bottleneck, f"move_{kind.split()[1]}")
        return rounded(move(wide, call.stage_width, min_count=1, axis=axis))
    match kind:
        case "cumsum":
            return rounded(wide.cumsum(axis))
        case "difference":
            return np.diff(x, axis=axis, prepend=x.dtype.type(0))
        case "anomaly":
            return x - rounded(wide.mean(axis, keepdims=True))
        case "z-score":
            centre, spread = wide.mean(axis, keepdims=True), wide.std(axis, keepdims=True)
            return (x - rounded(centre)) / (rounded(spread) + 1)
    labels = _periodic_labels(call, x.shape[axis])
    if wide.dtype == np.longdouble:  # numbagg has no long double.
        each = [wide.compress(labels == label, axis).mean(axis) for label in np.unique(labels)]
        means = np.stack(each, axis)
    else:
        means = np.moveaxis(numbagg.group_nanmean(wide, labels, axis=axis), -1, axis)
    return x - rounded(means).take(labels, axis)
