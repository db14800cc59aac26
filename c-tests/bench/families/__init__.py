"""The wide benchmark's table: a module for each program of probes."""
