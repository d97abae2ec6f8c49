import json

import pytest
from cli_support import call


@pytest.fixture
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def compare(trimtab_command, in_empty_directory):
    """Compares a shell script. With `--json`, the result has the parsed `report`."""

    def run(script, *options, runs=2, **keywords):
        words = (trimtab_command, "compare", "-n", str(runs), *options, "--", "sh", "-c", script)
        result = call(*words, **keywords)
        if "--json" in options:
            result.report = json.loads(result.stdout)
        return result

    return run
