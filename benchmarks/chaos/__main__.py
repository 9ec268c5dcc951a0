import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.chaos import faults
from benchmarks.chaos.run import run

CASES_SHOWN = 5


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.chaos",
        description="Break a running site, and check that its promise holds.",
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--turns", type=int, default=2000, help="at least this many (default: 2000)")
    parser.add_argument("--faults", type=int, default=100, help="(default: 100)")
    parser.add_argument(
        "--no-lease-check",
        dest="lease_check",
        action="store_false",
        help="let a worker go on after it has lost its lease, to show that the checker can fail",
    )
    options = parser.parse_args()
    if not 0 <= options.faults <= options.turns:
        parser.error("--faults must be from 0 to the number of turns.")

    folder = Path(tempfile.mkdtemp(prefix="agentsite-chaos-"))
    print(f"Logs are in {folder}, and stay there if a check fails.\n", file=sys.stderr)
    plan = faults.plan(options.seed, options.faults)
    report = run(folder, seed=options.seed, turns=options.turns, faults=plan, lease_check=options.lease_check)

    rows = report.counts | {kind: len(cases) for kind, cases in report.violations.items()}
    print(f"| {f'Seed {options.seed}':40} | Count |\n|{'-' * 42}|------:|")
    for name, number in rows.items():
        print(f"| {name:40} | {number:5} |")
    for kind, cases in report.violations.items():
        for case in cases[:CASES_SHOWN]:
            print(f"{kind}: {case}")
    if any(report.violations.values()):
        return 1
    shutil.rmtree(folder)
    return 0


sys.exit(main())
