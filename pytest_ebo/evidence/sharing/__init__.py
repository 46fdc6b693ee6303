"""Making evidence safe to pass on.

`survey` learns what a run must not reveal, `sanitiser` removes it, and `scan` looks for what is
left by other means. `export` runs all three, and leaves nothing if the last finds anything.
"""

from pytest_ebo.evidence.sharing.export import export, export_atif
from pytest_ebo.evidence.sharing.sanitiser import Sanitiser

__all__ = ["Sanitiser", "export", "export_atif"]
