"""`make parity`: thousands of decisions, each made by both muster and the real kube-scheduler."""

import argparse
import sys
from functools import partial
from itertools import chain

from e2e.harness.stage import Stage
from e2e.parity.campaign import Disagreement, compare, newer_registry
from e2e.parity.cases import FEATURES, NEWER_FEATURES
from muster.plugins.registry import built_in

FULL_RUNS = {"default": 5400, "newer": 2100}
"""By the gates that are on. A run this long must have exercised every plugin and every rule."""
AT_LEAST = {"volumes": 500, "devices": 1000}
"""In how many decisions of a full run with the default gates."""
ONLY = {"default": ["core", *FEATURES], "newer": list(NEWER_FEATURES)}


def main():
    parser = argparse.ArgumentParser(prog="python -m e2e.parity", description=__doc__)
    parser.add_argument("--gates", choices=FULL_RUNS, help="make only this one of the two runs")
    parser.add_argument("--decisions", type=int, help=f"at least this many a run ({FULL_RUNS})")
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster; each next one adds 1")
    parser.add_argument(
        "--only", choices=list(chain(*ONLY.values())), help="give every cluster just this feature"
    )
    parser.add_argument("--replays", type=int, default=80, help="to spend on shrinking (%(default)s)")
    parser.add_argument(
        "--keep-going", action="store_true", help="after a disagreement, with the next cluster"
    )
    options = vars(parser.parse_args())
    wanted, decisions = options.pop("gates"), options.pop("decisions")
    runs = [
        gates for gates in FULL_RUNS if wanted in (None, gates) and options["only"] in (None, *ONLY[gates])
    ]
    if not runs:
        parser.error(f"--gates {wanted} has no feature {options['only']}")
    faults = [fault for gates in runs for fault in _run(gates, decisions or FULL_RUNS[gates], options)]
    return "\n".join(faults) or None


def _run(gates, decisions, options):
    """Returns what is wrong."""
    is_newer = gates == "newer"
    registry, report = newer_registry() if is_newer else built_in(), partial(print, file=sys.stderr)
    with Stage(newer_features=is_newer) as stage:
        try:
            tally = compare(stage.cluster, registry, decisions, **options, is_newer=is_newer, report=report)
        except Disagreement as disagreement:
            return [str(disagreement)]
    print(f"With the {gates} feature gates: {tally}\n", flush=True)
    if tally.disagreements:
        return [f"the schedulers disagree with the {gates} gates"]
    if decisions < FULL_RUNS[gates] or options["only"]:
        return []
    rare = [] if is_newer else [name for name in FEATURES if tally.features[name] < AT_LEAST[name]]
    return tally.gaps() + [f"too few pods had {name}" for name in rare]


if __name__ == "__main__":
    sys.exit(main())
