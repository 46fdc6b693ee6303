"""Verify each bundle under BUNDLES, or export each to OUT: readers.py BUNDLES [OUT]."""

import sys
from pathlib import Path

from pytest_ebo.bundles import open_bundle, verify_bundle
from pytest_ebo.evidence.sharing import export

if __name__ == "__main__":
    bundles = sorted(Path(sys.argv[1]).glob("runs/*/*/"))
    assert bundles
    for bundle in bundles:
        if sys.argv[2:]:
            export(open_bundle(bundle), Path(sys.argv[2], bundle.name))
        else:
            assert verify_bundle(bundle) == []
