"""Coverage-guided fuzzing. From the repository's root, with atheris installed:

    python -m tests.fuzz.long_run text -max_total_time=240
    python -m tests.fuzz.long_run arena -max_total_time=240
    python -m tests.fuzz.long_run expression -max_total_time=240

The other flags are libFuzzer's. An input that raises, or that takes ten seconds, is left in the current directory.
"""

import asyncio
import sys
from pathlib import Path
from tempfile import mkdtemp

import atheris

with atheris.instrument_imports(include=["planrun"]):
    from tests.fuzz import expressions, targets


def main(target, *flags):
    if target == "arena":
        seeds, feed = [plan.SerializeToString() for plan in targets.ARENAS], targets.decode_arena
    elif target == "expression":
        seeds = [text.encode() for text in expressions.EXPRESSIONS]

        def feed(data):
            expressions.try_expression(data.decode(errors="surrogateescape"))

    else:
        loop = asyncio.new_event_loop()
        runtime = loop.run_until_complete(targets.checker().__aenter__())
        seeds = [text.encode() for text in targets.TEXTS]

        def feed(data):
            loop.run_until_complete(targets.check_text(runtime, data))

    corpus = Path(mkdtemp(prefix="planrun-corpus-"))
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], "-timeout=10", "-max_len=4096", *flags, str(corpus)], feed)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
