//! Tests of what is said about long waits: deadlocks, warnings, `ferrule status`, and the last location of a dead rank.

use anyhow::{Context, Result, ensure};

use crate::compile::Compiler;
use crate::job::{Job, Launcher};
use crate::options::Options;
use crate::trial::Trial;

const SOURCE: &str = include_str!("programs/waits.c");
const PROOF: &str = "ferrule: deadlock: every rank is blocked";
const WARNING: &str = "ferrule: warning: possible deadlock";
const SOON: &str = "FERRULE_MPI_DEADLOCK_WARN_TIME=1";
const TCP: &str = "FERRULE_BTL=self,tcp";

/// A run of a scene of `waits.c`.
#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    scene: &'static str,
    /// 0 is one process with no launcher.
    ranks: u32,
    settings: &'static [&'static str],
    code: i32,
    /// Each must be printed exactly once. If there are none, nothing may be. `LINE` stands for that of the receive.
    says: &'static [&'static str],
}

const DEADLOCK: Case = Case { name: "", scene: "", ranks: 2, settings: &[], code: 1, says: &[] };
const HEALTHY: Case = Case { code: 0, settings: &[SOON], ..DEADLOCK };
const SIGNALLED: Case = Case { code: 0, ..DEADLOCK };

const RING: Case = Case {
    name: "a_deadlock_names_call_peer_tag_and_line",
    scene: "ring",
    ranks: 4,
    says: &[
        PROOF,
        "  ranks 0-3: in MPI_Recv, waiting for a message from ranks 1-3,0 respectively with tag 0 on MPI_COMM_WORLD\n",
        "at receive_from (waits.c:LINE) < ring (waits.c:",
        "unflushed 3\n",
    ],
    ..DEADLOCK
};
const WRONG_TAG: Case = Case {
    name: "a_near_miss_is_shown",
    scene: "wrong-tag",
    says: &[
        PROOF,
        "rank 0: in MPI_Finalize, waiting for the other ranks of MPI_COMM_WORLD",
        "rank 1: in MPI_Recv, waiting for a message from rank 0 with tag 8",
        "rank 1 holds an unreceived message from rank 0 with tag 7 on MPI_COMM_WORLD",
    ],
    ..DEADLOCK
};
const OWN_COMMS: Case = Case {
    name: "threads_are_blocked_on_their_own_communicators",
    scene: "own-comms",
    says: &[PROOF, "< own_comms (waits.c:", "< receive_on (waits.c:"],
    ..DEADLOCK
};
const STOPPED: Case = Case { name: "a_stopped_rank_is_not_blocked", scene: "stopped", ranks: 3, ..HEALTHY };

/// What depends on the ABI.
const FOR_ANY_ABI: [Case; 2] = [RING, WRONG_TAG];

const OTHERS: [Case; 30] = [
    OWN_COMMS,
    Case { name: "threads_are_blocked_over_tcp", settings: &[TCP], ..OWN_COMMS },
    Case {
        name: "threads_are_blocked_over_mx",
        settings: &["FERRULE_BTL=self,mx", "MX_EMULATOR_NICS=10G:00aa01"],
        ..OWN_COMMS
    },
    Case { name: "a_deadlock_is_proved_over_tcp", settings: &[TCP], ..WRONG_TAG },
    Case { name: "a_deadlock_is_proved_if_ranks_may_fail", settings: &["FERRULE_FT_ON_FAILURE=continue"], ..RING },
    Case { name: "signals_do_not_hide_a_deadlock", scene: "ticking", says: &[PROOF], ..DEADLOCK },
    Case { name: "an_alarm_with_no_handler_hides_no_deadlock", scene: "watchdog", says: &[PROOF], ..DEADLOCK },
    Case { name: "an_alarm_ends_a_wait", scene: "alarm", ..SIGNALLED },
    Case { name: "a_posix_timer_ends_a_wait", scene: "posix-timer", ..SIGNALLED },
    Case { name: "the_exit_of_a_child_ends_a_wait", scene: "child", ..SIGNALLED },
    Case { name: "a_fast_timer_completes_a_generalized_request", scene: "countdown", ..SIGNALLED },
    Case {
        name: "long_sends_meet_head_to_head",
        scene: "head-to-head",
        says: &[
            "ranks 0-1: in MPI_Send, waiting for the receipt of a message to ranks 0-1 (world ranks 1,0) respectively \
             with tag 3 on reversed",
        ],
        ..DEADLOCK
    },
    Case {
        name: "a_wait_names_its_own_request_first",
        scene: "each-its-own",
        says: &[
            "rank 0: in MPI_Probe, waiting for a message from any rank with any tag",
            "rank 1: in MPI_Wait, waiting for a message from rank 0 with tag 2",
            "also pending: a message from rank 0 with tag 1",
        ],
        ..DEADLOCK
    },
    Case {
        name: "different_collectives_are_named",
        scene: "mixed-call",
        settings: &["FERRULE_MPI_CHECK=0"],
        says: &[PROOF, "rank 1: in MPI_Allreduce", "rank 1 holds an unreceived message of MPI_Bcast on MPI_COMM_WORLD"],
        ..DEADLOCK
    },
    Case {
        name: "a_collective_in_shared_memory_is_blocked",
        scene: "sm-coll",
        ranks: 3,
        says: &[PROOF, "ranks 1-2: in MPI_Barrier, waiting for the other ranks of MPI_COMM_WORLD"],
        ..DEADLOCK
    },
    Case {
        name: "locks_are_taken_crosswise",
        scene: "lock",
        says: &[PROOF, "ranks 0-1: in MPI_Win_lock, waiting for the lock of ranks 1,0 respectively on table"],
        ..DEADLOCK
    },
    Case {
        name: "a_fence_lacks_a_member",
        scene: "fence",
        says: &[PROOF, "rank 1: in MPI_Win_fence, waiting for the other ranks of table"],
        ..DEADLOCK
    },
    Case {
        name: "a_deadlock_spans_spawned_jobs",
        scene: "spawn",
        ranks: 1,
        says: &[PROOF, "from rank 0 (rank 0 of spawned job 1)", "  rank 0 of spawned job 1: in MPI_Recv"],
        ..DEADLOCK
    },
    Case {
        name: "every_thread_is_blocked",
        scene: "all-threads",
        says: &[PROOF, "< all_threads (waits.c:", "< receive_in_thread (waits.c:"],
        ..DEADLOCK
    },
    Case {
        name: "a_program_alone_finds_its_own_deadlock",
        scene: "ring",
        ranks: 0,
        says: &["deadlock: the only rank is blocked\n  in MPI_Recv, waiting for a message from rank 0 with tag 0"],
        ..DEADLOCK
    },
    Case {
        name: "a_killed_rank_was_in_its_call",
        scene: "spared",
        settings: &["FERRULE_MPI_DEADLOCK=warn"],
        code: 137,
        says: &[
            "warning: deadlock: every rank is blocked",
            "; it was in MPI_Recv, waiting for a message from rank 0 with tag 0 on MPI_COMM_WORLD, at receive_from",
        ],
        ..DEADLOCK
    },
    Case { name: "an_open_port_leaves_doubt", scene: "open-port", code: 3, says: &[WARNING, "open port"], ..HEALTHY },
    Case {
        name: "a_helper_thread_gets_one_warning",
        scene: "helper-thread",
        says: &[WARNING, "has threads that are not waiting in MPI", "ranks 0-1: in MPI_Recv"],
        ..HEALTHY
    },
    Case {
        name: "a_test_loop_gets_one_warning",
        scene: "test-loop",
        says: &[WARNING, "ranks 0-1: polling in MPI_Test, waiting for a message from ranks 1,0"],
        ..HEALTHY
    },
    STOPPED,
    Case { name: "a_stopped_rank_is_not_blocked_over_tcp", settings: &[SOON, TCP], ..STOPPED },
    Case { name: "a_slow_rank_is_not_blocked", scene: "relay", ranks: 3, ..HEALTHY },
    Case {
        name: "status_shows_a_running_job",
        scene: "status",
        ranks: 4,
        says: &["  rank 0: running\n  ranks 1-3: in MPI_Bcast, waiting for the other ranks", "at status (waits.c:"],
        ..HEALTHY
    },
    Case {
        name: "reports_can_be_turned_off",
        scene: "outlast",
        code: 3,
        settings: &[SOON, "FERRULE_MPI_DEADLOCK=off"],
        says: &["rank 1 exited with code 3 without calling MPI_Finalize\n"],
        ..DEADLOCK
    },
    Case {
        name: "a_rank_that_has_left_cannot_help",
        scene: "forsaken",
        says: &[PROOF, "rank 0 of spawned job 1: exited"],
        ranks: 1,
        ..DEADLOCK
    },
];

pub fn trials<'a>(options: &Options, compiler: &'a Compiler, launcher: &'a Launcher) -> Vec<Trial<'a>> {
    let cases = FOR_ANY_ABI.into_iter().chain(OTHERS.into_iter().filter(|_| options.foreign_mpicc.is_none()));
    cases.map(|case| Trial::new(format!("diagnosis::{}", case.name), move || case.run(compiler, launcher))).collect()
}

impl Case {
    fn run(self, compiler: &Compiler, launcher: &Launcher) -> Result<()> {
        let outcome = launcher.run(&Job {
            command: vec![compiler.mpi_program("waits")?.into(), self.scene.into()],
            ranks: Some(self.ranks).filter(|ranks| *ranks > 0),
            settings: self.settings.iter().map(ToString::to_string).collect(),
            seconds: None,
        })?;
        ensure!(outcome.status.code() == Some(self.code), "the exit code should be {}\n{outcome}", self.code);
        let line = SOURCE.lines().position(|line| line.ends_with("/* the receive */")).context("no marked line")? + 1;
        let printed = format!("{}{}", outcome.stdout, outcome.stderr);
        ensure!(printed.is_empty() == self.says.is_empty(), "only a healthy job prints nothing\n{outcome}");
        for words in self.says.iter().map(|words| words.replace("LINE", &line.to_string())) {
            ensure!(printed.matches(&words).count() == 1, "this should be printed once: {words}\n{outcome}");
        }
        Ok(())
    }
}
