"""Scenario files: evals and tasks, admitted on top of `ebo_faults.source` and run as tests.

format, script, sweep, graders   the format
load, checks, options, skills    a file -> one `Case` for each task
case                             what a test does with a `Case`; the plugin collects it
schema                           the format -> JSON Schemas for editors
queue, inputs                    a frozen collection, and the files that each of its tests reads
"""

from pytest_ebo.scenarios.graders import Grader

__all__ = ["Grader"]
