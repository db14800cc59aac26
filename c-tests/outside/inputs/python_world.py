"""Prints from rank 0 the size of the job, the library's name and the MPI files that it maps. With
`spawn`, the job is this process and three that it starts."""

import json
import sys
from pathlib import Path

from mpi4py import MPI

comm = MPI.COMM_WORLD
if sys.argv[1:] == ["spawn"]:
    comm = MPI.COMM_SELF.Spawn(sys.executable, [__file__], 3).Merge(high=False)
elif MPI.Comm.Get_parent() != MPI.COMM_NULL:
    comm = MPI.Comm.Get_parent().Merge(high=True)

maps = Path("/proc/self/maps").read_text().splitlines()
files = comm.gather([line[line.index("/") :] for line in maps if "/libmpi" in line])
if comm.rank == 0:
    mapped = sorted({file for of_rank in files for file in of_rank})
    print(json.dumps({"size": len(files), "library": MPI.Get_library_version(), "files": mapped}))
