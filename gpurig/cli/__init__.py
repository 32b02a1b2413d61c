"""One Invoke task for each command: flags in, text or JSON out. All printing happens here.

A task imports its command inside its body, so that starting one command does not load the others.
"""

import atexit
import gc

# Imports create many objects and little garbage. Running the garbage collector over them, during
# the imports and again at exit, would take over a tenth of a short command's time.
gc.set_threshold(20_000)
atexit.register(gc.freeze)
