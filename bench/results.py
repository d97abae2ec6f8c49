"""What was measured, as it is saved. Sizes are bytes and times are seconds."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.errors import BenchError
from bench.stats import paired_ratios

Sample = dict[str, float]


@dataclass
class CaseResult:
    """Samples at the same index of two contenders come from the same round."""

    machine: str
    scale: float
    digest: str | None = None
    samples: dict[str, list[Sample]] = field(default_factory=dict)

    def add(self, contender: str, sample: Sample, digest: str | None) -> None:
        if digest is not None:
            if self.digest not in (None, digest):
                others = ", ".join(self.samples)
                raise BenchError(f"the output under {contender} differs from that under {others}")
            self.digest = digest
        self.samples.setdefault(contender, []).append(sample)

    def series(self, contender: str, metric: str) -> list[float]:
        return [sample[metric] for sample in self.samples.get(contender, []) if metric in sample]

    def ratios(self, metric: str, top: str, bottom: str) -> list[float]:
        """One contender's figure over another's, for each round that both finished."""
        return paired_ratios(self.series(top, metric), self.series(bottom, metric))

    def rounds(self) -> int:
        return min(map(len, self.samples.values()), default=0)

    def metrics(self) -> list[str]:
        samples = (sample for runs in self.samples.values() for sample in runs)
        return list(dict.fromkeys(metric for sample in samples for metric in sample))


Results = dict[str, CaseResult]


def load(path: Path) -> Results:
    try:
        return {name: CaseResult(**case) for name, case in json.loads(path.read_text()).items()}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise BenchError(f"cannot read results from {path}: {error}") from error


def save(results: Results, path: Path) -> None:
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps({name: asdict(case) for name, case in results.items()}, indent=1))
    partial.replace(path)
