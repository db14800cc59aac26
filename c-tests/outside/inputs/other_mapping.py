"""other_mapping.py MAPPING COMMAND...: runs a rank whose launcher seems to give that
PMI_process_mapping, or none if it is empty."""

import os
import socket
import subprocess
import sys

mapping, *command = sys.argv[1:]
launcher = socket.socket(fileno=int(os.environ["PMI_FD"])).makefile("rw", buffering=1)
ours, theirs = socket.socketpair()
environment = {**os.environ, "PMI_FD": str(theirs.fileno())}
with subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()]) as rank:
    theirs.close()
    for line in ours.makefile():
        if "PMI_process_mapping" in line:
            reply = f"cmd=get_result rc={0 if mapping else -1} value={mapping}\n"
        else:
            print(line, end="", file=launcher, flush=True)
            reply = launcher.readline()
        ours.sendall(reply.encode())
sys.exit(rank.returncode)
