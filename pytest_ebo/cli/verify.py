"""Check that a bundle is whole."""

import argparse
from pathlib import Path

from pytest_ebo.cli import add_json_option, print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="BUNDLE", help="a bundle or an export")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from pytest_ebo.bundles import open_bundle, verify_bundle
    from pytest_ebo.evidence.timeline import headline, printable

    problems = verify_bundle(arguments.bundle)
    if arguments.json:
        print_json({"verified": not problems, "problems": [p._asdict() for p in problems]})
    elif problems:
        for line in (f"{arguments.bundle}: NOT verified", *(f"  {p}" for p in problems)):
            print(printable(line))
    else:
        print(printable(f"{arguments.bundle}: verified; {headline(open_bundle(arguments.bundle))}"))
    return 1 if problems else 0
