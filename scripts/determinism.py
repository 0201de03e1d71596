"""Check that batching and saving change no answer, on streams too long for the tests.

    python -m scripts.determinism --events 80000 --seeds 3

So many events pass the thresholds that the tests lower or do not reach, such as the fading of
words and the end of the neighbours' warm-up.
"""

import argparse

from streamclf.config.models import MODELS
from tests.engine.streams import check_determinism


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--events", type=int, default=80_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--model", choices=list(MODELS), action="append")
    args = parser.parse_args()
    for model in args.model or MODELS:
        for seed in range(args.seeds):
            check_determinism(model, seed, args.events)
            print(f"{model}, seed {seed}: the same", flush=True)


if __name__ == "__main__":
    main()
