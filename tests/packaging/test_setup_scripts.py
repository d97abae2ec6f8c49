"""The installer behind `make`, against stand-ins for the package manager and for sudo."""

import shutil
import subprocess

import pytest


@pytest.fixture
def install(source_dir, tmp_path):
    """Asks for `present`, `absent` and `unknown?` on a machine with the given commands."""
    (tmp_path / "packages").mkdir()
    (tmp_path / "packages/group.txt").write_text("# A comment.\npresent\nabsent\nunknown?\n")
    script = shutil.copy(source_dir / "scripts/install-system-packages", tmp_path)
    path = tmp_path / "bin"
    path.mkdir()
    for name in ("dirname", "echo", "env", "grep", "sed", "true", "xargs"):
        (path / name).symlink_to(shutil.which(name))

    def run(**changes):
        commands = {
            "apt-get": 'echo "apt-get $*"',
            "apt-cache": "exit 100",
            "dpkg-query": '[ "$3" = present ] && echo installed',
            "id": "echo 1000",
        }
        commands |= {name.replace("_", "-"): body for name, body in changes.items()}
        for name, body in commands.items():
            if body is not None:
                (path / name).write_text(f"#!/bin/sh\n{body}\n")
                (path / name).chmod(0o755)
        environment = {"PATH": str(path)}
        return subprocess.run([script, "group"], env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("rights", [{"id": "echo 0"}, {"sudo": '"$@"'}])
def test_only_missing_packages_are_installed(install, rights):
    result = install(**rights)
    assert result.returncode == 0
    words = result.stdout.splitlines()[-1].split()
    assert words[:2] == ["apt-get", "install"]
    assert {"present", "absent", "unknown", "unknown?"} & set(words) == {"absent"}


def test_an_optional_package_is_installed_where_it_exists(install):
    assert install(id="echo 0", apt_cache="echo Package").stdout.endswith(" absent unknown\n")


@pytest.mark.parametrize("sudo", [None, "exit 1"])
def test_without_rights_it_says_what_to_ask_for(install, sudo):
    result = install(sudo=sudo)
    assert (result.returncode, result.stdout) == (1, "")
    assert "needs root or sudo" in result.stderr
    assert result.stderr.endswith("apt-get install absent\n")


def test_a_complete_machine_needs_no_rights(install):
    result = install(dpkg_query="echo installed")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_another_distribution_is_told_what_it_needs(install):
    result = install(apt_get=None)
    assert result.returncode == 0
    assert "present absent" in result.stderr
