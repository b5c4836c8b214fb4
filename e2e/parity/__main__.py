"""`make parity`: thousands of decisions, each made by both muster and the real kube-scheduler."""

import argparse
import sys
from functools import partial

from e2e.harness.stage import Stage
from e2e.parity.campaign import Disagreement, compare
from e2e.parity.cases import FEATURES
from muster.plugins.registry import built_in

FULL_RUN = 5400
"""A run this long must have exercised every plugin, and each feature in this many decisions."""
AT_LEAST = {"volumes": 500, "devices": 1000}


def main():
    parser = argparse.ArgumentParser(prog="python -m e2e.parity", description=__doc__)
    parser.add_argument("--decisions", type=int, default=FULL_RUN, help="at least this many (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster; each next one adds 1")
    parser.add_argument("--only", choices=["core", *FEATURES], help="give every cluster just this feature")
    parser.add_argument("--replays", type=int, default=80, help="to spend on shrinking (%(default)s)")
    parser.add_argument(
        "--keep-going", action="store_true", help="after a disagreement, with the next cluster"
    )
    options = parser.parse_args()
    with Stage() as stage:
        try:
            tally = compare(
                stage.cluster, built_in(), **vars(options), report=partial(print, file=sys.stderr)
            )
        except Disagreement as disagreement:
            return str(disagreement)
    print(tally)
    if tally.disagreements:
        return 1
    if options.decisions < FULL_RUN or options.only:
        return None
    rare = [f"too few pods had {name}" for name in FEATURES if tally.features[name] < AT_LEAST[name]]
    return "\n".join(tally.gaps() + rare) or None


if __name__ == "__main__":
    sys.exit(main())
