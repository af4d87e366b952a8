"""Runs `ivec` in forked children that are killed, or run out of disk, at chosen points. Prints what each left."""

import itertools
import json
import os
import resource
import signal
import sys
from pathlib import Path

from ivec.cli.main import main
from ivec.frontends import store as features
from ivec.report import plots

features.SHARD_SECONDS = 100  # several shards, even of a tiny corpus
plots.render = lambda *_: b"<svg/>"  # Drawing would be nearly half of each run.


def kill_at(count):
    """Every file appears by a rename, so the moments before each are all the states that a kill can leave."""
    renames = itertools.count(1)

    def hook(event, _arguments):
        if event == "os.rename" and next(renames) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def limit_files_to(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def attempt(exp, arguments, harm=lambda _: None, amount=0):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.dup2(writer, 1)
        os.dup2(writer, 2)
        harm(amount)
        main([*arguments, f"--exp={exp}"])
    os.close(writer)
    with os.fdopen(reader) as said:
        output = said.read()
    visible = {
        name: (exp / name).read_bytes().hex() for name in ("model.h5", "results/dev.csv") if (exp / name).exists()
    }
    return {"status": os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), "output": output, "visible": visible}


root, harm, amounts, arguments = Path(sys.argv[1]), globals()[sys.argv[2]], json.loads(sys.argv[3]), sys.argv[4:]
main([*arguments, f"--exp={root / 'warm'}"], standalone_mode=False)  # the children then start with everything loaded
outcomes = {"whole": attempt(root / "whole", arguments), "harmed": []}
for amount in amounts:
    exp = root / str(amount)
    outcomes["harmed"].append([attempt(exp, arguments, harm, amount), attempt(exp, arguments)])
(root / "outcomes.json").write_text(json.dumps(outcomes))
