"""Runs the commands of a guide, as its reader would."""

import os
import re
import subprocess
from pathlib import Path

from support import COMMAND, ROOT


def follow_guide(name, folder, changes):
    """Run the guide's shell blocks in a folder, with some of their words changed, and return what they printed."""
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guides" / name).read_text(), re.DOTALL))
    for written, changed in changes.items():
        assert written in script
        script = script.replace(written, changed)
    environment = {
        **os.environ,
        "PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}",
        "XDG_CACHE_HOME": str(folder / "cache"),
    }
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return " ".join(done.stdout.split())
