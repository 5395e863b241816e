"""Imports Floatproof once, and forks for each command: a real process, without the half second of imports.

It reads one request a line, as JSON, and answers each with the command's exit status.
"""

import gc
import json
import os
import sys

import floatproof
from floatproof.cli import main


def become(arguments, cwd, env, streams):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_APPEND), descriptor)
    sys.argv[1:] = arguments
    main()


for name in floatproof.__all__:
    getattr(floatproof, name)
floatproof.get_format("float32")
# Otherwise each fork walks, and so copies, every object when it exits.
gc.freeze()
for line in sys.stdin:
    if not (child := os.fork()):
        become(**json.loads(line))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
