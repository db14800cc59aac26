//! Tests of the choice of transports and of MX on its emulator, by what a job reports and how it fails.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::compile::Compiler;
use crate::job::{Job, Launcher};
use crate::trial::Trial;

/// A job of the program `ring` or `flood`.
struct Row {
    name: &'static str,
    /// Words of `mpiexec`'s command line, in which `RING` or `FLOOD` is the program, and of variables before it.
    command: &'static str,
    succeeds: bool,
    /// Each must be in the job's standard error, in which `*` stands for any text within a line.
    says: &'static [&'static str],
}

const fn passes(name: &'static str, command: &'static str, says: &'static [&'static str]) -> Row {
    Row { name, command, succeeds: true, says }
}

const fn fails(name: &'static str, command: &'static str, says: &'static [&'static str]) -> Row {
    Row { name, command, succeeds: false, says }
}

/// Two networks of different speeds, with completions out of order.
const EMULATOR: [&str; 2] = ["MX_EMULATOR_NICS=10G:00aa01,2G:00aa02", "MX_EMULATOR_REORDER=1"];

const ROWS: &[Row] = &[
    passes("one_host_uses_shared_memory", "-n 3 RING 100 1", &["rank 0: self to ranks 0", "rank 0: sm to ranks 1-2"]),
    passes(
        "tcp_carries_the_bytes",
        "--mca btl self,tcp -n 2 RING 3000000 1",
        &["rank 1: tcp to ranks 0", "rank 1: tcp: sent 3000"],
    ),
    passes(
        "each_peer_gets_the_best_transport_that_both_have",
        "--mca btl self,sm,mx -n 2 RING 100 1 : -env FERRULE_BTL self,mx -n 1 RING 100 1",
        &["rank 1: self to ranks 1", "rank 1: sm to ranks 0", "rank 1: mx to ranks 2"],
    ),
    passes(
        "a_missing_mx_library_is_passed_over_unless_asked_for",
        "--mca btl ^sm,ofi --mca btl_mx_library /no/such.so -n 2 RING 100 1",
        &["rank 0: tcp to ranks 1", "mx cannot start: btl_mx_library is /no/such.so"],
    ),
    fails(
        "a_missing_mx_library_is_named",
        "--mca btl self,mx --mca btl_mx_library /no/such.so -n 2 RING 1 1",
        &["mx cannot start*/no/such.so"],
    ),
    fails(
        "a_missing_mx_card_is_named",
        "MX_EMULATOR_NICS= --mca btl self,mx -n 2 RING 1 1",
        &["mx cannot start*no MX device"],
    ),
    fails(
        "a_missing_libfabric_is_named",
        "--mca btl self,ofi --mca btl_ofi_library /no/such.so -n 2 RING 1 1",
        &["ofi cannot start*/no/such.so"],
    ),
    fails(
        "an_unknown_interface_is_named",
        "--mca btl self,tcp --mca btl_tcp_if_include none0 -n 2 RING 1 1",
        &["tcp cannot start*none0"],
    ),
    fails("no_transport_at_all_is_an_error", "--mca btl self -n 2 RING 1 1", &["cannot reach rank*the tunable btl"]),
    passes(
        "ranks_that_call_each_other_on_different_cards_both_get_through",
        "MX_EMULATOR_NICS=10G:00aa01,10G:00aa02,2G:00aa03,2G:00aa04 --mca btl self,mx --mca btl_mx_retries 0 --mca btl_mx_timeout 30000 -n 6 RING 8 1",
        &["rank 5: mx to ranks 0"],
    ),
    passes(
        "a_put_is_split_by_bandwidth",
        "--mca btl self,mx -n 2 RING 1200000 1",
        &[
            "rank 0: mx: card 0 (network bb00aa01, 10000 Mb/s)* 1000000 in PUTs",
            "rank 0: mx: card 1 (network aa00aa02, 2000 Mb/s)* 200000 in PUTs",
        ],
    ),
    passes(
        "an_excluded_network_carries_nothing",
        "--mca btl self,mx -n 1 RING 1200000 1 : -env FERRULE_BTL_MX_IF_EXCLUDE 00aa01 -n 1 RING 1200000 1",
        &["rank 0: mx: card 0* sent 0 bytes in frames and 0 in PUTs", "rank 0: mx: card 1* 1200000 in PUTs"],
    ),
    passes(
        "only_an_included_network_is_used",
        "--mca btl self,mx --mca btl_mx_if_include 00:aa:02 -n 2 RING 1200000 1",
        &["card 0 (network aa00aa02* 1200000 in PUTs"],
    ),
    passes(
        "the_number_of_cards_can_be_capped",
        "--mca btl self,mx --mca btl_mx_max_btls 1 -n 2 RING 1200000 1",
        &["card 0 (network bb00aa01* 1200000 in PUTs"],
    ),
    passes(
        "bonded_cards_count_as_one",
        "--mca btl self,mx --mca btl_mx_bonding 2 -n 2 RING 1200000 1",
        &["card 0*20000 Mb/s* 1200000 in PUTs"],
    ),
    passes(
        "mx_can_replace_shared_memory",
        "--mca btl self,sm,mx --mca btl_mx_shared_mem 1 -n 2 RING 100 1",
        &["rank 0: mx to ranks 1"],
    ),
    passes(
        "mx_can_replace_self",
        "--mca btl self,mx --mca btl_mx_self 1 -n 1 RING 1200000 1",
        &["mx to ranks 0", "card 0* 1000000 in PUTs"],
    ),
    fails(
        "ranks_on_different_networks_say_so",
        "--mca btl self,mx -env FERRULE_BTL_MX_IF_INCLUDE 00aa01 -n 1 RING 1 1 : -env FERRULE_BTL_MX_IF_INCLUDE 00aa02 -n 1 RING 1 1",
        &["cannot reach rank*it is on the networks"],
    ),
    fails(
        "a_wrong_key_names_the_peer",
        "--mca btl self,mx -n 1 RING 1 1 : -env FERRULE_BTL_MX_FILTER 5 -n 1 RING 1 1",
        &["cannot reach rank*another key"],
    ),
    fails(
        "a_silent_peer_times_out",
        "MX_EMULATOR_LOST_CONNECTS=9 --mca btl self,mx --mca btl_mx_timeout 10 --mca btl_mx_retries 2 -n 2 RING 1 1",
        &["cannot reach rank*no answer to 3 attempts of 10 ms"],
    ),
    passes(
        "a_lost_connect_is_tried_again",
        "MX_EMULATOR_LOST_CONNECTS=2 --mca btl self,mx --mca btl_mx_timeout 200 -n 2 RING 1 1",
        &["rank 0: mx to ranks 1"],
    ),
    fails(
        "a_failed_send_names_the_peer",
        "MX_EMULATOR_FAILING_SEND=5 --mca btl self,mx -n 2 RING 8 20",
        &["lost the mx connection to rank*unreachable"],
    ),
    passes(
        "a_flood_passes_through_tiny_pools",
        "--mca btl self,mx --mca btl_mx_max_posted_recv 1 --mca btl_mx_free_list_max 2 -n 3 RING 4000 2000",
        &["rank 2: mx to ranks 0"],
    ),
    // Each sender sends 80 MB. What may wait at rank 0 is the PML's cap and allowances, and a window from each.
    passes(
        "memory_stays_flat_under_tiny_pools",
        "--mca btl self,mx --mca btl_mx_max_posted_recv 1 --mca btl_mx_free_list_max 2 --mca pml_unexpected_limit 1m -n 3 FLOOD 4000 20000 12000",
        &["rank 2: mx to ranks 0", "rank 0 grew by"],
    ),
    passes(
        "memory_stays_flat_under_the_unexpected_handler",
        "--mca btl self,mx --mca btl_mx_max_posted_recv 1 --mca btl_mx_register_unexp 1 --mca pml_unexpected_limit 1m -n 3 FLOOD 4000 20000 12000",
        &["rank 2: mx to ranks 0", "rank 0 grew by"],
    ),
    passes(
        "a_flood_passes_through_the_unexpected_handler",
        "--mca btl self,mx --mca btl_mx_max_posted_recv 1 --mca btl_mx_register_unexp 1 -n 3 RING 4000 2000",
        &["rank 2: mx to ranks 0"],
    ),
    passes(
        "frames_too_long_for_the_unexpected_handler_still_arrive",
        "--mca btl self,mx --mca btl_mx_max_posted_recv 1 --mca btl_mx_register_unexp 1 --mca btl_mx_eager_limit 1m -n 2 RING 50000 200",
        &["rank 0: mx: card 1* and 0 in PUTs"],
    ),
];

pub fn trials<'a>(stage: &'a Path, compiler: &'a Compiler, launcher: &'a Launcher) -> Vec<Trial<'a>> {
    let trial =
        |row: &'a Row| Trial::new(format!("transport::{}", row.name), move || row.run(stage, compiler, launcher));
    ROWS.iter().map(trial).collect()
}

impl Row {
    fn run(&self, stage: &Path, compiler: &Compiler, launcher: &Launcher) -> Result<()> {
        let library =
            format!("FERRULE_BTL_MX_LIBRARY={}", stage.join("lib/ferrule/mx-emulator/libmyriexpress.so").display());
        let (variables, words): (Vec<_>, Vec<_>) = self.command.split(' ').partition(|word| word.contains('='));
        let settings =
            [&library, "FERRULE_BTL="].into_iter().chain(EMULATOR).chain(variables).map(String::from).collect();
        let word = |word: &str| match word {
            "RING" | "FLOOD" => compiler.mpi_program(&word.to_lowercase()).map(OsString::from),
            _ => Ok(word.into()),
        };
        let words = words.into_iter().map(word).collect::<Result<Vec<_>>>()?;
        let command = [stage.join("bin/mpiexec").into(), "--report".into()].into_iter().chain(words).collect();

        let outcome = launcher.run(&Job { command, settings, ..Job::default() })?;
        ensure!(outcome.status.success() == self.succeeds, "wrong exit code\n{outcome}");
        outcome.expect_to_say(self.says)
    }
}
