"""The tables of the report, as cells of text."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from bench.catalog import BYSTANDERS, PAIRS, SCALING, START_UP, WORKLOADS
from bench.contenders import CONTENDERS, GLIBC, TRIMTAB
from bench.report.micro_names import MIB, parse_pair, scaling_label
from bench.report.targets import verdicts, warm_system_share
from bench.results import CaseResult, Results
from bench.stats import paired_ratio, spread


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


def contenders_in(result: CaseResult) -> list[str]:
    return [contender.name for contender in CONTENDERS if contender.name in result.samples]


def _summary(values: list[float], unit: float, digits: int) -> str:
    if not values:
        return "-"
    text = f"{median(values) / unit:.{digits}f}"
    return f"{text} ±{spread(values):.0%}" if len(values) > 1 else text


def _ratio(result: CaseResult, metric: str, top: str, bottom: str, digits: int = 2) -> str:
    ratio = paired_ratio(result.series(top, metric), result.series(bottom, metric))
    return "-" if ratio is None else f"{ratio:.{digits}f}"


def _title(name: str, result: CaseResult) -> str:
    rounds = min(map(len, result.samples.values()), default=0)
    scale = "" if result.scale == 1 else f", scale {result.scale:g}"
    return f"{name} ({rounds} round{'' if rounds == 1 else 's'}{scale})"


def _workload_table(name: str, result: CaseResult) -> Table:
    header = ["contender", "time, s", "speed / glibc", "memory, MiB", "memory / glibc"]
    header += ["user, s", "system, s", "warm system", "whole process, s"]
    rows = [
        [
            contender,
            _summary(result.series(contender, "seconds"), 1, 2),
            _ratio(result, "seconds", GLIBC, contender),
            _summary(result.series(contender, "memory"), MIB, 0),
            _ratio(result, "memory", contender, GLIBC),
            f"{median(result.series(contender, 'user')):.2f}",
            f"{median(result.series(contender, 'system')):.2f}",
            f"{warm_system_share(result, contender):.1%}",
            f"{median(result.series(contender, 'process_seconds')):.2f}",
        ]
        for contender in contenders_in(result)
    ]
    return Table(_title(name, result), header, rows)


def _bystander_table(results: Results) -> Table:
    rows = [
        [
            case.name,
            str(min(map(len, result.samples.values()), default=0)),
            _summary(result.series(GLIBC, "seconds"), 1e-3, 1),
            _summary(result.series(TRIMTAB, "seconds"), 1e-3, 1),
            _ratio(result, "seconds", TRIMTAB, GLIBC, digits=3),
        ]
        for case in (*BYSTANDERS, START_UP)
        if (result := results.get(case.name))
    ]
    header = ["program", "pairs", "plain, ms", "under `run`, ms", "ratio"]
    return Table("Programs that Trimtab cannot help", header, rows)


def _micro_table(name: str, result: CaseResult, label: Callable[[str], str]) -> Table:
    names = contenders_in(result)
    rows = [
        [label(metric), *(_summary(result.series(who, metric), 1e-9, 1) for who in names)]
        for metric in result.metrics()
    ]
    return Table(f"{_title(name, result)}: ns to allocate and free", ["blocks", *names], rows)


def measurement_tables(results: Results) -> list[Table]:
    tables = [
        _workload_table(case.name, results[case.name]) for case in WORKLOADS if case.name in results
    ]
    tables.append(_bystander_table(results))
    for case, label in ((PAIRS, lambda name: parse_pair(name).label), (SCALING, scaling_label)):
        if case.name in results:
            tables.append(_micro_table(case.name, results[case.name], label))
    return [table for table in tables if table.rows]


def target_table(results: Results) -> Table:
    rows = [[each.case, each.target, each.measured, each.word] for each in verdicts(results)]
    return Table("Targets", ["case", "target", "measured", "verdict"], rows)
