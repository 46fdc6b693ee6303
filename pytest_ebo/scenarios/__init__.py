"""Scenario files: evals and tasks, admitted on top of `ebo_faults.source` and run as tests.

format, script, graders    the format
load, checks, skills       a file -> one `Case` for each task
collector                  a `Case` -> a test that uses the `agent` and `faults` fixtures
schema                     the format -> JSON Schemas for editors
"""

from pytest_ebo.scenarios.graders import Grader

__all__ = ["Grader"]
