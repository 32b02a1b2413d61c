"""A copy of gpurig that has been extended as docs/development.md says."""

import shutil
import sys
from pathlib import Path

from tests.support.python_repos import add_wheel
from tests.support.running import CHECKOUT

KILN = Path(__file__).with_name("kiln")
# Its `double` is wrong until the framework's patch has been applied.
KILN_SOURCE = '__version__, CUDA = "{}", "{}"\ndef double(x): return 3 * x\n'


def copy_of_gpurig(folder):
    """Return the command that runs the copy, and the variables that it needs."""
    for name in ("gpurig", "images", "dotfiles", "tests/verify"):
        # The bytecode comes along, with its sources' times, so that the copy starts quickly.
        shutil.copytree(CHECKOUT / name, folder / name)
    program = [sys.executable, "-P", "-c", "from gpurig.cli.program import main; main()"]
    return program, {"PYTHONPATH": str(folder)}


def register(listing, module, entry):
    """Add a member to the list in a package's __init__.py, after the last one."""
    text = listing.read_text()
    end = text.index(")\n\n", text.index(", ...] = ("))
    separator = "" if text[:end].rstrip().endswith(",") else ", "
    listing.write_text(f"{module}\n{text[:end]}{separator}{entry}{text[end:]}")


def gpurig_with_kiln(folder):
    """Adding the framework takes its module, its table, and its entry in the list."""
    program, variables = copy_of_gpurig(folder)
    frameworks = folder / "gpurig/frameworks"
    shutil.copy(KILN / "kiln.py", frameworks)
    shutil.copy(KILN / "kiln.toml", frameworks / "data")
    register(frameworks / "__init__.py", "from gpurig.frameworks.kiln import Kiln", "Kiln()")
    return program, variables


def publish_kiln(index):
    for version, cuda in (("1.1.0", "10.2"), ("1.2.0", "11.3")):
        files = {"kiln/__init__.py": KILN_SOURCE.format(version, cuda)}
        add_wheel(index, "kiln-gpu", version, ["leaf"], files)
    for version in ("1.0", "2.0"):
        add_wheel(index, "leaf", version)
