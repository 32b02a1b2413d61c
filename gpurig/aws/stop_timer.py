"""The timer on the instance that powers it off when its hours are up."""

import math
from datetime import datetime
from pathlib import Path

from gpurig.findings import ToolFailed
from gpurig.target.base import Target

_SCRIPTS = Path(__file__).parent / "scripts"


def arming_script(hours: float) -> str:
    """Returns the script that installs the timer. Root runs it, as user data or over SSH."""
    check = (_SCRIPTS / "stop_when_due.sh").read_text().rstrip()
    script = (_SCRIPTS / "arm_timer.sh").read_text()
    return script.replace("@SECONDS@", str(math.ceil(hours * 3600))).replace("@CHECK@", check)


def arm(target: Target, hours: float, started: datetime) -> None:
    """Sets the limit over SSH and checks that the timer runs, since user data can fail unseen."""
    script = [arming_script(hours), "arm_timer.sh", str(int(started.timestamp()))]
    done = target.run(["sudo", "-n", "sh", "-c", *script])
    if done.returncode:
        problem = f"The timer that stops the instance does not run: {done.stderr.strip()[-500:]}"
        remedy = "Use an AMI with systemd and sudo, or give --hours 0 and stop it yourself."
        raise ToolFailed.of("aws-timer-failed", problem, remedy)
