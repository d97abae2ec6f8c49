"""The distribution over the generated programs, their worst, and every other program."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import median

from bench.harm import describe
from bench.harm.pairs import Pairs
from bench.harm.programs import plan_of
from bench.harm.samples import pairs_in
from bench.results import Results
from bench.tables import Table, ratio_text

TITLES = {"cpu": "CPU time", "peak": "peak memory", "idle": "idle memory"}
_PERCENTILES = {
    "least": 0,
    "10%": 10,
    "25%": 25,
    "median": 50,
    "75%": 75,
    "90%": 90,
    "99%": 99,
    "most": 100,
}
_WORST = 5


def mebibytes_text(pairs: Pairs, figure: str) -> str:
    return " → ".join(f"{size / 2**20:.0f}" for size in pairs.medians(figure))


def _distribution(programs: Sequence[Pairs]) -> Table:
    measures: dict[str, Callable[[Pairs], float]] = {
        "plain CPU time, s": lambda pairs: pairs.medians("cpu")[0],
        "plain peak memory, MiB": lambda pairs: pairs.medians("peak")[0] / 2**20,
        "CPU time, x plain": lambda pairs: median(pairs.ratios("cpu")),
        "the same, in the first pair": lambda pairs: pairs.ratios("cpu")[0],
        "page faults, x plain": lambda pairs: median(pairs.ratios("faults")),
        "peak memory, x its bound": lambda pairs: pairs.load("peak"),
        "idle memory, x its bound": lambda pairs: pairs.load("idle"),
    }
    rows = []
    for title, measure in measures.items():
        values = sorted(map(measure, programs))
        picked = (values[round((len(values) - 1) * each / 100)] for each in _PERCENTILES.values())
        rows.append([title, *(f"{value:.{0 if 'MiB' in title else 2}f}" for value in picked)])
    return Table(f"{len(programs)} generated programs", ["figure", *_PERCENTILES], rows)


def _programs(title: str, programs: Mapping[str, Pairs], note: Callable[[str], str] = str) -> Table:
    header = ["program", "pairs", "plain CPU, s", "CPU, x plain", "peak, MiB", "idle, MiB"]
    rows = [
        [
            note(name),
            str(len(pairs.plain)),
            f"{pairs.medians('cpu')[0]:.2f}",
            ratio_text(pairs.ratios("cpu")),
            mebibytes_text(pairs, "peak"),
            mebibytes_text(pairs, "idle"),
        ]
        for name, pairs in programs.items()
    ]
    return Table(title, header, rows)


def tables(results: Results) -> Iterator[Table]:
    if generated := pairs_in(results, "generated"):
        yield _distribution(list(generated.values()))
        for figure, title in TITLES.items():
            worst = sorted(generated.items(), key=lambda item: -item[1].load(figure))[:_WORST]
            yield _programs(
                f"The worst five in {title}",
                dict(worst),
                lambda name: f"{name} ({describe.summary(plan_of(name))})",
            )
    yield _programs("Real programs, by the size of the team", pairs_in(results, "real"))
    rows = [
        [name, mebibytes_text(pairs, "idle_anonymous")]
        for name, pairs in pairs_in(results, "workers").items()
    ]
    yield Table("Fifty idle workers", ["start method and team", "together, MiB"], rows)
