"""The tables of the report, as cells of text."""

from collections.abc import Callable
from statistics import median

from bench.memory.catalog import BYSTANDERS, PAIRS, SCALING, START_UP, WORKLOADS
from bench.memory.contenders import CONTENDERS, GLIBC, TRIMTAB
from bench.memory.micro_names import MIB, parse_pair, scaling_label
from bench.memory.targets import warm_system_share
from bench.results import CaseResult, Results
from bench.tables import Table, case_title, ratio_text, summary_text


def contenders_in(result: CaseResult) -> list[str]:
    return [contender.name for contender in CONTENDERS if contender.name in result.samples]


def _workload_table(name: str, result: CaseResult) -> Table:
    header = ["contender", "time, s", "speed / glibc", "memory, MiB", "memory / glibc"]
    header += ["user, s", "system, s", "warm system", "whole process, s"]
    rows = [
        [
            contender,
            summary_text(result.series(contender, "seconds"), 1, 2),
            ratio_text(result.ratios("seconds", GLIBC, contender)),
            summary_text(result.series(contender, "memory"), MIB, 0),
            ratio_text(result.ratios("memory", contender, GLIBC)),
            f"{median(result.series(contender, 'user')):.2f}",
            f"{median(result.series(contender, 'system')):.2f}",
            f"{warm_system_share(result, contender):.1%}",
            f"{median(result.series(contender, 'process_seconds')):.2f}",
        ]
        for contender in contenders_in(result)
    ]
    return Table(case_title(name, result), header, rows)


def _bystander_table(results: Results) -> Table:
    rows = [
        [
            case.name,
            str(result.rounds()),
            summary_text(result.series(GLIBC, "seconds"), 1e-3, 1),
            summary_text(result.series(TRIMTAB, "seconds"), 1e-3, 1),
            ratio_text(result.ratios("seconds", TRIMTAB, GLIBC), digits=3),
        ]
        for case in (*BYSTANDERS, START_UP)
        if (result := results.get(case.name))
    ]
    header = ["program", "pairs", "plain, ms", "under `run`, ms", "ratio"]
    return Table("Programs that Trimtab cannot help", header, rows)


def _micro_table(name: str, result: CaseResult, label: Callable[[str], str]) -> Table:
    names = contenders_in(result)
    rows = [
        [label(metric), *(summary_text(result.series(who, metric), 1e-9, 1) for who in names)]
        for metric in result.metrics()
    ]
    return Table(f"{case_title(name, result)}: ns to allocate and free", ["blocks", *names], rows)


def tables(results: Results) -> list[Table]:
    found = [
        _workload_table(case.name, results[case.name]) for case in WORKLOADS if case.name in results
    ]
    found.append(_bystander_table(results))
    for case, label in ((PAIRS, lambda name: parse_pair(name).label), (SCALING, scaling_label)):
        if case.name in results:
            found.append(_micro_table(case.name, results[case.name], label))
    return found
