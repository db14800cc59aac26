"""Runs mpi4py's test/main.py, whose folder is on PYTHONPATH, and has each rank record its
results in rank-N.json, since the ranks' printed reports interleave."""

import importlib
import json
import unittest
from pathlib import Path


class RecordingRunner(unittest.TextTestRunner):
    def run(self, test):
        from mpi4py import MPI

        result = super().run(test)
        record = {
            "module": MPI.__file__,
            "tests": result.testsRun,
            "skips": [[case.id(), reason] for case, reason in result.skipped],
        }
        Path(f"rank-{MPI.COMM_WORLD.rank}.json").write_text(json.dumps(record))
        return result


if __name__ == "__main__":
    importlib.import_module("main").main(module=None, testRunner=RecordingRunner)
