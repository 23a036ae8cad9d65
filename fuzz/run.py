"""Fuzz one target: `python fuzz/run.py commits|exports|files [libFuzzer's flags]`.

An input that fails is saved in tests/fuzz_findings/, where the tests replay it from then on.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

FINDINGS = Path(__file__).parents[1] / "tests" / "fuzz_findings"


def fuzz(folder, name, *flags):
    import atheris

    with atheris.instrument_imports(include=["blackboard"], enable_loader_override=False):
        from targets import TARGETS, seeds

    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds(TARGETS[name], folder)):
        (corpus / str(number)).write_bytes(seed)
    words = [sys.argv[0], str(corpus), f"-artifact_prefix={FINDINGS}/{name}-", "-timeout=10"]
    words += ["-len_control=0"]
    atheris.Setup([*words, *flags], lambda data: TARGETS[name](data, folder))
    atheris.Fuzz()


if __name__ == "__main__":
    if scratch := os.environ.get("FUZZ_FOLDER"):
        fuzz(Path(scratch), *sys.argv[1:])
    # libFuzzer exits without unwinding, so a parent owns the folder.
    with TemporaryDirectory(prefix="fuzz-") as scratch:
        environment = {**os.environ, "FUZZ_FOLDER": scratch, "BLACKBOARD_HOME": f"{scratch}/home"}
        sys.exit(subprocess.call([sys.executable, *sys.argv], env=environment))
