"""Reads the names that an mpi.h declares, through the C preprocessor."""

import re
from dataclasses import dataclass
from pathlib import Path

from outside.jobs import succeed

STANDARD_NAME = r"\bP?MPI_\w+"


@dataclass(frozen=True)
class Header:
    """Only standard names: a vendor's MPIX_ extensions and include guards are left out."""

    macros: dict[str, str]
    enumerators: list[str]
    types: list[str]
    callbacks: dict[str, str]
    prototypes: dict[str, str]


def read(path: Path) -> Header:
    definitions = succeed(["cc", "-E", "-dM", path]).stdout
    macros = dict(re.findall(r"^#define (MPI_\w+) (\S.*)$", definitions, re.MULTILINE))
    code = " ".join(succeed(["cc", "-E", "-P", path]).stdout.split())
    enumerations = " ".join(re.findall(r"\benum\b[^{;]*\{(.*?)\}", code))
    enumerators = re.findall(r"\b(MPI_\w+) ?=", enumerations)

    types, callbacks, prototypes = [], {}, {}
    for declaration in map(str.strip, re.sub(r"\{.*?\}", "", code).split(";")):
        if callback := re.match(rf"typedef \w+ \(({STANDARD_NAME})\)", declaration):
            callbacks[callback[1]] = declaration
        elif alias := re.fullmatch(rf"typedef (.*?) ?({STANDARD_NAME})", declaration):
            if alias[1] in callbacks:
                callbacks[alias[2]] = declaration
            else:
                types.append(alias[2])
        elif function := re.match(rf"\w+ ({STANDARD_NAME}) ?\(", declaration):
            prototypes[function[1]] = declaration
    return Header(macros, enumerators, types, callbacks, prototypes)
