"""One thin Invoke task per command. All printing happens here."""

import atexit
import gc

# Imports make many objects and little garbage. Collecting among them, as they load and once more
# at exit, would be over a tenth of a short command's time.
gc.set_threshold(20_000)
atexit.register(gc.freeze)
