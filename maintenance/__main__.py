import sys

from gpurig.compat.tables import DATA, load_derived
from maintenance import cards, matrix, wheels

if "--offline" not in sys.argv:
    wheels.regenerate(DATA / "wheels.json")
    cards.regenerate(DATA / "cards.json")
    load_derived.cache_clear()
matrix.PAGE.write_text(matrix.page())
