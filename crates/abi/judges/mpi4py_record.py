"""Runs mpi4py's test/main.py, and has rank 0 write what was skipped to a file, one test a line.

Usage, in mpi4py's sources: mpi4py_record.py FILE SUITE-OPTIONS...
"""

import runpy
import sys
import unittest
from pathlib import Path

record = Path(sys.argv.pop(1))


class RecordedResult(unittest.TextTestResult):
    passed = 0

    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        self.passed += 1

    def stopTestRun(self) -> None:
        # Only now, since main.py chooses the thread level.
        from mpi4py import MPI  # type: ignore[import-not-found]

        super().stopTestRun()
        if MPI.COMM_WORLD.rank != 0:
            return
        # A test that skips some of its cases is named once for each.
        skipped = sorted(test.id().replace("setUpClass (", "").split()[0].rstrip(")") for test, _ in self.skipped)
        record.write_text("".join(f"{name}\n" for name in skipped))
        record.with_suffix(".ranks").write_text(str(MPI.COMM_WORLD.size))
        print(f"{self.testsRun} tests: {self.passed} passed, {len(set(skipped))} skipped in whole or in part")


unittest.TextTestRunner.resultclass = RecordedResult  # type: ignore[assignment]
sys.path[0] = "test"
runpy.run_path("test/main.py", run_name="__main__")
