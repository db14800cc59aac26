"""Under memcheck a correct program is silent, and mistakes with buffers are flagged."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from outside.jobs import succeed

WAYS = {
    "shared-memory": {},
    "no-single-copy": {"FERRULE_BTL_SM_SINGLE_COPY": "0"},
}


@pytest.fixture(scope="module")
def program(ours, tmp_path_factory):
    path = tmp_path_factory.mktemp("memcheck") / "memcheck"
    succeed(ours.compile_command(path, "-g", Path(__file__).with_name("memcheck.c")))
    return path


@pytest.fixture
def errors(ours, program, tmp_path):
    """Runs a case. For each rank, returns the kind of each error and the functions on its stack."""

    def run_case(case, env):
        valgrind = ["valgrind", "-q", "--leak-check=full", "--num-callers=30", "--xml=yes"]
        command = [*ours.launcher, "-n", "2", *valgrind, "--xml-file=%q{PMI_RANK}", program, case]
        outcome = succeed(command, 300, env, tmp_path)
        assert outcome.stderr == "", outcome
        reports = [ElementTree.parse(tmp_path / rank).findall("error") for rank in "01"]
        return [
            [(it.findtext("kind"), [name.text for name in it.iter("fn")]) for it in report]
            for report in reports
        ]

    return run_case


@pytest.mark.parametrize("way", WAYS)
def test_a_correct_program_is_silent(way, errors):
    assert errors("correct", WAYS[way]) == [[], []]


def test_over_tcp_only_the_storage_of_its_running_thread_is_reported(errors):
    for report in errors("correct", {"FERRULE_BTL": "self,tcp"}):
        for kind, names in report:
            assert kind == "Leak_PossiblyLost", names
            assert {"_dl_allocate_tls", "__tls_get_addr"} & set(names), names


def test_each_mistake_is_flagged_once(errors):
    innocent, guilty = errors("wrong", {})
    assert innocent == []
    assert [(kind, next(n for n in names if n.startswith("wrong"))) for kind, names in guilty] == [
        ("InvalidRead", "wrong_read_of_a_pending_receive"),
        ("InvalidWrite", "wrong_write_to_a_pending_collective"),
        ("UninitCondition", "wrong_use_of_what_a_short_message_left"),
        ("ClientCheck", "wrong_send_of_undefined_bytes"),
    ]
