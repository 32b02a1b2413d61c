"""Kiln, a made-up framework."""

from functools import cache

from gpurig.frameworks.base import DeviceScript, Framework, Package, Patch
from gpurig.frameworks.catalog import Build, Catalog, Release
from gpurig.frameworks.tables import framework_table

SCRIPT = """
def doubling(_, device):
    import kiln
    assert kiln.double(21) == 42, "kiln cannot double"

CHECKS = {"doubling": doubling}

def examine(probe, on_gpu):
    import kiln
    probe.say(kiln=kiln.__version__, kiln_cuda=kiln.CUDA)
"""


@cache
def releases():
    return {
        version: Release(
            version,
            row["python"],
            {row["cuda"]: Build.parse(version, row["cuda"], row["code"], on_pypi=True)},
            complete=True,
            day=row["day"],
        )
        for version, row in framework_table("kiln").items()
    }


def mend_doubling(path):
    path.write_text(path.read_text().replace("3 * x", "2 * x"))


class Kiln(Framework):
    title = "Kiln"
    package = Package(key="kiln", distribution="kiln-gpu", label="Kiln", example="1.1.0")
    catalog = Catalog(releases)
    script = DeviceScript(lambda: SCRIPT, checks=("doubling",))
    patches = (Patch("kiln-doubling", "kiln/__init__.py", mend_doubling),)
    variables = {"KILN_QUIET": "1"}  # noqa: RUF012

    def requirements(self, release, with_companion):
        return ["leaf<2"]
