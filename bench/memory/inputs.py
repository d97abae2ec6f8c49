"""Input files of the cases. Each is made once, and kept in the build directory."""

import random
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from bench.environment import plain_environment
from bench.process import run_process

_CPP_SOURCE = """
#include <algorithm>
#include <map>
#include <string>
#include <vector>

std::vector<std::pair<std::string, int>> rank(const std::vector<std::string>& words) {
  std::map<std::string, int> counts;
  for (const auto& word : words) ++counts[word];
  std::vector<std::pair<std::string, int>> ranked(counts.begin(), counts.end());
  std::sort(ranked.begin(), ranked.end(), [](auto& a, auto& b) { return a.second > b.second; });
  return ranked;
}
"""


def _cached(path: Path, make: Callable[[Path], object]) -> str:
    if not path.exists():
        staging = path.parent / "partial"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        make(staging / path.name)
        (staging / path.name).rename(path)
        staging.rmdir()
    return str(path)


def _export_model(path: Path) -> None:
    run_process([sys.executable, "-m", "bench.models.export_onnx", str(path)], plain_environment())


def _make_repository(path: Path) -> None:
    generator = random.Random(0)
    files = [[f"line {generator.random()}\n" for _ in range(200)] for _ in range(20)]
    stream = []
    for second in range(3000):
        index = generator.randrange(len(files))
        files[index][generator.randrange(200)] = f"edit {generator.random()}\n"
        text = "".join(files[index])
        stream.append(
            f"commit refs/heads/main\ncommitter Bench <> {second} +0000\ndata 4\nEdit\n"
            f"M 644 inline file{index}.txt\ndata {len(text)}\n{text}\n"
        )
    subprocess.run(["git", "init", "--quiet", "--bare", "-b", "main", path], check=True)
    subprocess.run(
        ["git", "-C", path, "fast-import", "--quiet"], input="".join(stream).encode(), check=True
    )


def onnx_model(directory: Path) -> str:
    return _cached(directory / "small_bert.onnx", _export_model)


def git_repository(directory: Path) -> str:
    return _cached(directory / "history.git", _make_repository)


def cpp_source(directory: Path) -> str:
    return _cached(directory / "rank.cpp", lambda path: path.write_text(_CPP_SOURCE))
