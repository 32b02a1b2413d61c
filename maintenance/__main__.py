"""`python -m maintenance` derives the tables again, and writes the docs pages that are generated.

It also confirms the tables of breaks, modules and drivers. With --offline it writes only the pages.
"""

import sys

from gpurig.compat.tables import DATA, load_derived
from gpurig.frameworks import tables as framework_tables
from maintenance import (
    breaks,
    builds,
    cards,
    commands,
    drivers,
    findings,
    matrix,
    modules,
    schema,
    wheels,
)

if "--offline" not in sys.argv:
    wheels.regenerate(framework_tables.DATA / "wheels.json")
    builds.regenerate(framework_tables.DATA / "builds.json")
    cards.regenerate(DATA / "cards.json")
    load_derived.cache_clear()
    framework_tables.published_wheels.cache_clear()
    framework_tables.published_builds.cache_clear()
matrix.PAGE.write_text(matrix.page())
findings.PAGE.write_text(findings.page())
commands.PAGE.write_text(commands.page())
schema.FILE.write_text(schema.text())
if "--offline" not in sys.argv and not all(
    [breaks.confirm(), modules.confirm(), drivers.confirm()]
):
    sys.exit(1)
