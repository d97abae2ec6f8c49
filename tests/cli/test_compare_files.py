"""`trimtab compare --output`: no stale file passes, and no file of the user's is lost."""

import fcntl
import os
import signal
import subprocess
import termios
from pathlib import Path

import pytest
from cli_support import UNDER_TRIMTAB, assert_one_line_error, wait_for_line

pytestmark = pytest.mark.usefixtures("in_empty_directory")


def results(report):
    return {check["file"]: check["result"] for check in report["checks"] if check["file"]}


def test_each_file_has_its_own_result(compare):
    script = f"echo 1 >> same; echo $$ > pid; {UNDER_TRIMTAB}; echo $? > side"
    options = [f"--output={name}" for name in ("same", "./same", "pid", "side")]
    result = compare(script, "--json", *options)
    assert results(result.report) == {"same": "identical", "pid": "varies", "side": "differs"}
    assert result.returncode == 1
    assert Path("same").read_text() == "1\n"  # The last run's.


def test_earlier_runs_file_does_not_pass(compare):
    result = compare(f"{UNDER_TRIMTAB} || echo result > out", "--output", "out")
    assert result.returncode == 1
    assert "trimtab:     (not written)" in result.stdout


def test_users_file_does_not_pass_either(compare):
    Path("out").write_text("mine")
    result = compare("true", "--json", "--output", "out")
    assert (result.returncode, results(result.report)) == (2, {"out": "missing"})
    assert Path("out").read_text() == "mine"


def test_users_file_comes_back_untouched(compare):
    Path("out").write_text("mine")
    before = os.stat("out")
    assert compare("echo new > out", "--output", "out").returncode == 0
    after = os.stat("out")
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert os.listdir() == ["out"]


def test_users_file_comes_back_when_the_command_clears_its_directory(compare):
    out = Path("results/out")
    out.parent.mkdir()
    out.write_text("mine")
    out.chmod(0o640)
    before = out.stat()
    assert compare(f"rm -r results; mkdir results; echo > {out}", "--output", out).returncode == 0
    assert out.read_text() == "mine"
    assert (out.stat().st_mode, out.stat().st_mtime_ns) == (before.st_mode, before.st_mtime_ns)


@pytest.mark.parametrize("write", ["echo new >> link", "cat link > t; echo new >> t; mv t link"])
def test_link_and_its_target_come_back(compare, write):
    Path("target").write_text("mine")
    Path("link").symlink_to("target")
    assert "identical (4 B)" in compare(write, "--output", "link").stdout
    assert (os.readlink("link"), Path("target").read_text()) == ("target", "mine")


@pytest.mark.parametrize("name", [".", "fifo", "loop"])
def test_what_is_no_file_is_refused_before_any_run(compare, name):
    os.mkfifo("fifo")
    os.symlink("loop", "loop")
    assert_one_line_error(compare("touch ran", "--output", name), 2, f"'{name}'")
    assert sorted(os.listdir()) == ["fifo", "loop"]


def test_says_where_the_file_is_when_it_cannot_go_back(compare):
    Path("out").write_text("mine")
    result = compare("mkdir out", "--output", "out")
    [saved] = Path.cwd().glob("out.trimtab-*")
    assert result.returncode == 2
    assert f"cannot put '{saved}' back" in result.stderr
    assert saved.read_text() == "mine"


def start_long_run(trimtab_command, script, **options):
    """Returns the process and the pid of the command's child, once that runs."""
    Path("out").write_text("mine")
    script += "; echo new > out; sh -c 'echo $$ > pid; exec sleep 100'; true"
    words = [trimtab_command, "compare", "--output", "out", "sh", "-c", script]
    process = subprocess.Popen(words, stderr=subprocess.DEVNULL, **options)
    return process, int(wait_for_line(Path("pid")))


def test_ctrl_c_stops_the_command_and_restores(trimtab_command):
    def take_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    master, terminal = os.openpty()
    with os.fdopen(master, "wb", buffering=0) as keyboard, os.fdopen(terminal):
        options = {"stdin": terminal, "start_new_session": True, "preexec_fn": take_terminal}
        process, pid = start_long_run(trimtab_command, "trap 'echo late > out' INT", **options)
        keyboard.write(b"\x03")
        assert process.wait(60) == -signal.SIGINT
    assert not Path(f"/proc/{pid}").exists()
    assert Path("out").read_text() == "mine"


def test_termination_reaches_the_whole_tree(trimtab_command):
    process, pid = start_long_run(trimtab_command, "trap 'touch cleaned' TERM")
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM
    assert not Path(f"/proc/{pid}").exists()
    assert sorted(os.listdir()) == ["cleaned", "out", "pid"]
    assert Path("out").read_text() == "mine"


def test_second_signal_ends_a_command_that_ignores_the_first(trimtab_command):
    process, pid = start_long_run(trimtab_command, "trap '' TERM USR1")
    process.terminate()
    process.send_signal(signal.SIGUSR1)
    assert -process.wait(60) in (signal.SIGTERM, signal.SIGUSR1)
    assert not Path(f"/proc/{pid}").exists()
    assert Path("out").read_text() == "mine"


def test_file_outlives_sigkill(trimtab_command):
    process, pid = start_long_run(trimtab_command, "true")
    process.kill()
    process.wait(60)
    os.kill(pid, signal.SIGKILL)
    assert [path.read_text() for path in Path.cwd().glob("out.trimtab-*")] == ["mine"]
