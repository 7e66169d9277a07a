"""Judge HEAD, or the working tree, against BASE. Exit 0: pass, 1: regression, 2: cannot judge."""

import argparse
import sys
import time
import traceback
from pathlib import Path

from bench.gate import output
from bench.gate.builds import CONFIGS, Builder, GateError, commit_of
from bench.gate.checks import NAMES, Checks
from bench.gate.verdicts import CANNOT_JUDGE, Finding, exit_status
from bench.suite import Record
from tsallis_sparse.measure.workloads import WORKLOADS


def measure(arguments: argparse.Namespace, facts: Record) -> list[Finding]:
    for part in arguments.only:
        if not any(part in name for name in NAMES):
            raise GateError(f"--only {part} matches no check; they are {', '.join(NAMES)}")
    parts = arguments.only if arguments.only or arguments.workload else [""]
    names = [name for name in NAMES if any(part in name for part in parts)]
    names += [f"step/{name}" for name in arguments.workload]
    facts |= {"base": commit_of(arguments.base), "head": commit_of(arguments.head)}
    builder = Builder(arguments.device)
    deadline = time.monotonic() + arguments.time_limit
    packages = [builder.package(facts[side]) for side in ("base", "head")]
    return Checks(builder, packages, deadline).run(names)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gate", description=__doc__)
    parser.add_argument("base", metavar="BASE")
    parser.add_argument("head", metavar="HEAD", nargs="?", help="default: the working tree")
    parser.add_argument("--device", choices=CONFIGS, default="cpu")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="TEXT",
        help=f"the checks whose name holds TEXT, of {', '.join(NAMES)}; can be repeated",
    )
    parser.add_argument(
        "--workload",
        action="append",
        default=[],
        choices=WORKLOADS,
        help="the step on this workload, in place of the usual checks; can be repeated",
    )
    parser.add_argument("--time-limit", type=float, default=900, help="in seconds (default: 900)")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write the table there")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample there")
    arguments = parser.parse_args()
    facts: Record = {"device": arguments.device}
    try:
        findings = measure(arguments, facts)
        head = facts["head"][:8] if arguments.head else "the working tree"
        detail = f"{head} against {facts['base'][:8]}, on the {arguments.device}"
    except GateError as error:
        findings, detail = [], " ".join(str(error).split())
    status = exit_status(findings)
    headline = f"{output.OUTCOMES[status]}: {detail}"
    print(output.as_text(headline, findings))
    if arguments.markdown:
        arguments.markdown.write_text(output.as_markdown(headline, findings) + "\n")
    if arguments.json:
        facts |= {"status": status, "headline": headline}
        arguments.json.write_text(output.as_json(facts, findings) + "\n")
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception:  # Python's own status for a crash is 1, which would read as a regression.
        traceback.print_exc()
        sys.exit(CANNOT_JUDGE)
