"""The sections of the core benchmark. Each takes the peers and yields the rows of its table."""

import functools
import json
import time

import bridge
import numpy as np
from cases import GRID, Case, shaped, values

ROUNDS = 9


def race(contenders, rounds=ROUNDS):
    """The best seconds of each. A turn returns its own seconds; peers' names are capitalized."""
    best = {}
    for turn in range(rounds):
        for name, take_turn in contenders.items():
            # A contender that is far behind the other peers after two turns gets no more.
            rivals = [seconds for rival, seconds in best.items() if rival[0].isupper()]
            if turn >= 2 and name[0].isupper() and best[name] > 1.5 * min(rivals):
                continue
            best[name] = min(take_turn(), best.get(name, np.inf))
    return best


def _timed(call, repeats=1):
    def take_turn():
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - start) / repeats

    return take_turn


def _peer_turns(peers, case, repeats=1):
    turns = {}
    for name, prepare in peers.PEERS.items() if peers else ():
        try:
            turns[name] = _timed(prepare(case.x, case.ops, case.axes), repeats)
        except peers.UNSUPPORTED:
            continue
    return turns


def _contenders(peers, case):
    turns = {"tenfold": case.time} | _peer_turns(peers, case)
    if bridge.TARGET == "AVX3":
        turns["avx2"] = functools.partial(case.time, target="AVX2")
    return turns


def _rates(case, contenders, rounds=ROUNDS):
    case.check()
    seconds = race(contenders, rounds)
    return {name: case.x.nbytes / taken / 1e9 for name, taken in seconds.items()}


def _beside_read(case, rounds=ROUNDS, **others):
    flat = values(case.x.dtype.name, case.distribution)
    share = case.x.nbytes / flat.nbytes
    read = {"read": lambda: bridge.time_read(flat) * share}
    return _rates(case, read | {"tenfold": case.time} | others, rounds)


def grid(peers):
    for (dtype, op), layouts in GRID.items():
        for layout in layouts:
            case = Case.of(dtype, op, layout)
            rates = _beside_read(case, **_contenders(peers, case))
            yield {"dtype": dtype, "op": op, "layout": layout, **rates}


def sizes(peers):
    """Sums of shapes that are not round, from the last-level cache's size up."""
    flat = values("float32", "uniform")
    for mib in (7, 45, 190):
        for layout, trailing in (("rows of 1,000", (1000,)), ("middle of (100, 300)", (100, 300))):
            case = Case(shaped(flat[: mib << 18], trailing), "sum", (1,))
            yield {"mib": mib, "layout": layout, **_rates(case, _contenders(peers, case))}


def extras(_):
    """What several ops at once, and skipping NaN, cost beside one plain op."""
    for layout in ("all", "rows", "cols"):
        together = Case.of("float32", "min,max,mean,std", layout)
        rates = _beside_read(together, plain=Case.of("float32", "std", layout).time)
        yield {"case": "min, max, mean and std", "beside": "std", "layout": layout, **rates}
    for op in ("sum", "max", "std"):
        for layout in ("all", "rows", "cols"):
            case = Case.of("float32", op, layout, "10% NaN", skip_nan=True)
            rates = _beside_read(case, plain=Case.of("float32", op, layout).time)
            yield {"case": f"{op}, skipping 10% NaN", "beside": op, "layout": layout, **rates}


def distributions(_):
    for dtype in ("float32", "float64"):
        for name in (
            "normal",
            "90% zeros",
            "softmax outputs",
            "log-normal, sigma 10",
            "every exponent",
            "near overflow, and every exponent",
        ):
            for layout in ("all", "rows", "cols", "rows3"):
                case = Case.of(dtype, "sum", layout, name)
                rates = _beside_read(case, rounds=3)
                yield {"dtype": dtype, "data": name, "layout": layout, **rates}


def shapes(_):
    flat = values("float32", "uniform")
    square = shaped(flat, (4096,))
    unaligned = np.empty(flat.nbytes + 1, np.uint8)[1:].view(np.float32)
    unaligned[:] = flat
    views = {
        f"{n} per line": shaped(flat, (n,)) for n in (2, 4, 5, 8, 13, 16, 32, 63, 64, 257, 4099)
    }
    views |= {
        "4096 per line, unaligned": shaped(unaligned, (4096,)),
        "transposed": square.T,
        "x[:, 100:3101]": square[:, 100:3101],
        "x[::-1]": square[::-1],
        "x[:, ::2]": square[:, ::2],
    }
    for name, x in views.items():
        for op in ("sum", "max"):
            for axis in (1, 0):
                rates = _beside_read(Case(x, op, (axis,)), rounds=5)
                yield {"view": name, "op": op, "axis": axis, **rates}


def cache(peers):
    for op in ("sum", "max", "argmax", "var"):
        for size in (4 << 10, 64 << 10, 1 << 20):
            case = Case.of("float32", op, "all", size=size)
            repeats = (8 << 20) // size
            turns = {"tenfold": functools.partial(case.time, repeats=repeats)}
            yield {
                "op": op,
                "bytes": size,
                **_rates(case, turns | _peer_turns(peers, case, repeats)),
            }


def threads(_):
    for dtype, op, layout in (
        ("float32", "logsumexp", "rows"),
        ("float32", "logsumexp", "cols"),
        ("float32", "var", "rows3"),
        ("float16", "sum", "rows"),
    ):
        case = Case.of(dtype, op, layout)
        turns = {"one": functools.partial(case.time, threads=1), "two": case.time}
        yield {"case": f"{dtype} {op}, {layout}", **_rates(case, turns)}


def _accuracy_input(case):
    def number(value):
        return float(value) if isinstance(value, str) else value

    x = np.resize(np.array([number(value) for value in case["tile"]], case["dtype"]), case["shape"])
    for index, value in case.get("set", {}).items():
        x.flat[int(index)] = number(value)
    return x, np.array([number(value) for value in case["want"]["values"]], case["want"]["dtype"])


def _verdict(got, want):
    """How far the worst value is from the true one, in ulps of the true one's dtype."""
    got = np.ravel(got)
    if got.shape != want.shape:
        return "wrong shape"
    worst = 0
    for actual, true in zip(got.tolist(), want, strict=True):
        if actual == true.item() or (np.isnan(actual) and np.isnan(true)):
            continue
        ulps = abs(actual - true.item()) / float(np.spacing(abs(true))) if true != 0 else np.inf
        if want.dtype.kind == "i" or not ulps <= 1000:
            return f"{actual:.12g}"
        worst = max(worst, ulps)
    return "exact" if worst == 0 else f"{worst:.3g} ulp"


def accuracy(peers):
    for line in (bridge.ROOT / "tests/reference/accuracy.jsonl").read_text().splitlines():
        case = json.loads(line)
        x, want = _accuracy_input(case)
        axes = tuple(range(x.ndim) if case["axes"] is None else case["axes"])
        row = {key: case[key] for key in ("kind", "op", "dtype")}
        row["want"] = f"{want.tolist()[0]:.12g}" if want.size else "none"
        row["tenfold"] = _verdict(bridge.reduce(x, case["op"], axes)[0], want)
        for name, prepare in peers.PEERS.items() if peers else ():
            try:
                with np.errstate(all="ignore"):
                    row[name] = _verdict(peers.to_numpy(prepare(x, case["op"], axes)()), want)
            except Exception:  # Each peer has its own ways of refusing.
                row[name] = "refused"
        yield row


SECTIONS = (grid, sizes, extras, distributions, shapes, cache, threads, accuracy)
