"""Each ABI's constants, layouts and prototypes against the real headers."""

import re

import pytest

from outside import headers
from outside.jobs import run, succeed
from outside.libraries import CHECKOUT, INTEL, MPICH4, MPICH5, OPENMPI4, OPENMPI5

REFERENCE = MPICH5.home / "include/mpi_abi.h"
REFERENCE_CONSTANTS = 364
REFERENCE_FUNCTIONS = 662
BUILD_LIMIT = 600

# The ABI, the peer whose header it must match, and the flags that choose the header.
REAL_HEADERS = {
    "standard-mpich5": ("standard", MPICH5, ["-DMPI_ABI"]),
    "mpich-mpich5": ("mpich", MPICH5, []),
    "mpich-mpich4": ("mpich", MPICH4, []),
    "mpich-intel": ("mpich", INTEL, []),
    "openmpi-openmpi4": ("openmpi", OPENMPI4, []),
    "openmpi-openmpi5": ("openmpi", OPENMPI5, []),
}

# These headers leave out a `const` that the standard has, which changes nothing at run time.
WITHOUT_CONST = {
    MPICH4.name: "Pready_list",
    OPENMPI5.name: "Pready_list",
    INTEL.name: "Request_get_status_(?:all|any|some)|Status_get_(?:error|source|tag)",
}

# One ABI cannot agree with headers that disagree, so it follows MPICH 5. The others define these
# types as null, except Intel's bfloat16, which we refuse. We need less than either overhead.
DIFFERING = {
    MPICH4.name: {"MPI_INTEGER16"},
    INTEL.name: {
        "MPI_INTEGER16",
        "MPI_LOGICAL16",
        "MPI_REAL2",
        "MPI_COMPLEX4",
        "MPIX_BFLOAT16",
        "MPI_BSEND_OVERHEAD",
    },
}


@pytest.mark.parametrize(("abi", "peer", "flags"), REAL_HEADERS.values(), ids=REAL_HEADERS)
def test_abi_matches_real_header(abi, peer, flags, tmp_path):
    generate = ["cargo", "run", "-q", "-p", "ferrule-apigen", "--bin", "assertions", "--", abi]
    source, program = tmp_path / "assertions.c", tmp_path / "assertions"
    included = succeed([*peer.compiler, "-M", "-include", "mpi.h", "-xc", "/dev/null"]).stdout
    folder = re.search(r"(\S+)/mpi\.h\b", included)[1]
    text = succeed([*generate, *flags, f"-I{folder}"], BUILD_LIMIT, cwd=CHECKOUT).stdout
    assert "int MPI_Send(" in text
    if functions := WITHOUT_CONST.get(peer.name):
        text = re.sub(rf"^(int MPI_(?:{functions})\(.*?)const ", r"\1", text, flags=re.MULTILINE)
    source.write_text(text)
    succeed(peer.compile_command(program, "-Wno-deprecated-declarations", *flags, source))
    outcome = run([program], 30, env=peer.env)
    differing = set(re.findall(r"does not hold: \(\w+\)(\w+)", outcome.stdout))
    assert differing == DIFFERING.get(peer.name, set()), outcome
    assert outcome.status == bool(differing), outcome


# The tests below share nothing with the generator: what they expect comes from the reference alone.


@pytest.fixture(scope="module")
def reference():
    return headers.read(REFERENCE)


@pytest.fixture
def header(tested):
    library = tested(MPICH5)
    return REFERENCE if library == MPICH5 else library.home / "include/mpi.h"


def run_with(header, folder, declarations=(), statements=()):
    """The output of a C program made of `header` and the given lines."""
    source, program = folder / "compare.c", folder / "compare"
    includes = [f'#include "{name}"' for name in (header, "stddef.h", "stdint.h", "stdio.h")]
    source.write_text("\n".join([*includes, *declarations, "int main(void) {", *statements, "}"]))
    succeed(["cc", "-std=gnu11", "-Wno-deprecated-declarations", source, "-o", program])
    return succeed([program]).stdout


def values(header, folder, expressions):
    prints = [f'printf("%jd\\n", (intmax_t)(intptr_t)({text}));' for text in expressions]
    return dict(zip(expressions, run_with(header, folder, statements=prints).split(), strict=True))


@pytest.mark.also_on_peers
def test_constants_have_the_reference_values_and_types(reference, header, announce, tmp_path):
    constants = [*reference.macros, *reference.enumerators]
    types = [
        f"__builtin_types_compatible_p(__typeof__({name}), __typeof__({expansion}))"
        for name, expansion in reference.macros.items()
    ]
    announce(f"{len(constants)} constants")
    assert len(constants) >= REFERENCE_CONSTANTS
    expressions = constants + types
    assert values(header, tmp_path, expressions) == values(REFERENCE, tmp_path, expressions)


@pytest.mark.also_on_peers
def test_types_have_the_reference_layouts(reference, header, tmp_path):
    assert {"MPI_Status", "MPI_Count", "MPI_Comm", "MPI_T_cb_safety"} <= set(reference.types)
    layouts = [
        f"{measure}({name})" for name in reference.types for measure in ("sizeof", "_Alignof")
    ]
    layouts += [f"offsetof(MPI_Status, MPI_{field})" for field in ("SOURCE", "TAG", "ERROR")]
    assert values(header, tmp_path, layouts) == values(REFERENCE, tmp_path, layouts)


@pytest.mark.also_on_peers
def test_declarations_agree_with_the_reference(reference, header, tmp_path):
    # C accepts a second declaration only if it has the first one's type.
    declarations = [*reference.callbacks.values(), *reference.prototypes.values()]
    uses = [f"{name} *pointer_to_{name};" for name in reference.callbacks]
    run_with(header, tmp_path, [*uses, *(f"{declaration};" for declaration in declarations)])


@pytest.mark.also_on_peers
def test_every_reference_function_is_declared(reference, header, announce):
    announce(f"{len(reference.prototypes)} names")
    assert len(reference.prototypes) >= 2 * REFERENCE_FUNCTIONS
    declared = set(succeed(["cc", "-E", "-P", header]).stdout.replace("(", " ").split())
    assert sorted(set(reference.prototypes) - declared) == []
