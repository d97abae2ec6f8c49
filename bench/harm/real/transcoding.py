"""Has ffmpeg scale, filter and encode a live video stream, which then stalls."""

import subprocess
import sys
import time
from pathlib import Path

from bench.harm.idle import idle

_FFMPEG = ["ffmpeg", "-nostdin", "-loglevel", "error"]
_CAMERA = "-f lavfi -i testsrc2=1920x1080 -frames:v 120 -f yuv4mpegpipe -"
_QUIET_SECONDS = 0.1


def _wait_until_quiet(pid: int) -> None:
    """The encoder's threads are still at work when it has read its last frame."""
    earlier = None
    # The fields are utime and stime.
    while (ticks := Path(f"/proc/{pid}/stat").read_text().split()[13:15]) != earlier:
        earlier = ticks
        time.sleep(_QUIET_SECONDS)


def main() -> None:
    team = sys.argv[1]
    options = f"-filter_threads {team} -f yuv4mpegpipe -i - -vf scale=1280:720,unsharp"
    options += f" -c:v libx264 -preset veryfast -threads {team} -f md5 -"
    with subprocess.Popen([*_FFMPEG, *options.split()], stdin=subprocess.PIPE) as encoder:
        subprocess.run([*_FFMPEG, *_CAMERA.split()], stdout=encoder.stdin, check=True)
        _wait_until_quiet(encoder.pid)
        idle()
    sys.exit(encoder.returncode)


if __name__ == "__main__":
    main()
