//! Which host each rank gets. The expected layouts are those of Hydra and Open MPI themselves.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::tests::{file, plan, request};
use crate::layout;
use crate::placement::{Level, Numbering, Pin, Unit};
use crate::pmi::Member;

const UNEVEN: &str = "a slots=3\nb slots=1\nc slots=2\n";

/// A letter for each rank's host, where `FILE` in the flags has `text`.
fn hosts(flags: &str, text: &str) -> String {
    let file = file(text);
    let plan = plan(&format!("{} program", flags.replace("FILE", &file.path().to_string_lossy())));
    let size = plan.programs.iter().map(|program| program.count).sum();
    assert_eq!(plan.warnings, [""; 0], "{flags}");
    layout::hosts_of(&plan.slots, Member(0), size).into_iter().map(|host| host.unwrap_or(".")).collect()
}

fn refusal(flags: &str, text: &str) -> String {
    let file = file(text);
    request(&format!("{} program", flags.replace("FILE", &file.path().to_string_lossy()))).unwrap_err()
}

#[test]
fn a_list_of_hosts_keeps_the_meaning_of_its_dialect() {
    for (flags, text, expected) in [
        ("-f FILE -n 3", "a\nb", "aba"),
        ("-hostfile FILE", "a\nb\na", "aba"),
        ("--hostfile FILE", "a:2\nb\na", "aaba"),
        ("--hostfile FILE", "a\nb\na", "aabbb"),
        ("-hostfile FILE", "a slots=1\nb", "abbb"),
        ("--default-hostfile FILE", "a\nb", "aaabbb"),
        ("--default-hostfile FILE", "# none\n", "."),
        ("--default-hostfile FILE -H b", "a", "b"),
        ("-hosts a,b,a -n 4", "", "abaa"),
        ("-H a,b,a", "", "aab"),
        ("--hostfile FILE -H c:1,a:2", UNEVEN, "caa"),
        ("--hostfile FILE --map-by seq", "a\nb\na", "aba"),
        ("--map-by seq:file=FILE", "b slots=2\na", "ba"),
    ] {
        assert_eq!(hosts(&format!("--mca orte_set_default_slots 3 {flags}"), text), expected, "{flags}");
    }
    let cores = Level::Core.count(&Default::default());
    assert_eq!(hosts("--hostfile FILE", "a"), "a".repeat(cores));
}

#[test]
fn mapping_decides_how_many_ranks_a_host_gets_and_ranking_which() {
    for (flags, expected) in [
        ("", "aaabcc"),
        ("--map-by node", "abcaca"),
        ("-bynode -n 4", "abca"),
        ("--rank-by node -n 5", "abcaa"),
        ("--map-by node --rank-by slot -n 5", "aabcc"),
        ("--map-by ppr:2:node --rank-by node", "abcabc"),
        ("--ppr 1:node", "abc"),
        ("-pernode", "abc"),
        ("-N 2 -n 3", "aab"),
        ("-n 8", "aaabccaa"),
        ("--oversubscribe -n 10", "aaaaabbccc"),
        ("--map-by node:oversubscribe -n 10", "abcabcabca"),
        ("--map-by node -n 2 first : -n 2", "abca"),
        ("-n 1 first : -H d,e --oversubscribe -n 4", "addee"),
        ("-rankmap 2,0,0", "caa"),
    ] {
        assert_eq!(hosts(&format!("--hostfile FILE {flags}"), UNEVEN), expected, "{flags}");
    }
    assert_eq!(hosts("-H localhost,a --nolocal -n 2", ""), "aa");
    assert!(refusal("--nolocal", "").contains("leaves no host"));
    assert!(refusal("--hostfile FILE --nooversubscribe -n 7", UNEVEN).contains("7 ranks need more than the 6 slots"));
    assert!(refusal("-H a,b --map-by node -n 4000000", "").contains("too many for host a"));
}

#[test]
fn slots_that_the_job_leaves_free_come_next_for_spawned_ranks() {
    let plan = plan("-H a:3,b:2 --map-by node -n 2 program");
    assert_eq!(layout::hosts_of(&plan.slots, Member(2), 3), [Some("a"), Some("a"), Some("b")]);
}

#[test]
fn ranks_on_a_host_are_numbered_as_the_flags_say() {
    for (flags, expected) in [
        ("--map-by socket", Numbering::InTurn),
        ("--map-by socket --rank-by core", Numbering::Filled),
        ("--map-by ppr:2:socket", Numbering::Each(2)),
        ("-npersocket 2", Numbering::Each(2)),
        ("--map-by ppr:2:socket --rank-by socket", Numbering::InTurn),
    ] {
        assert_eq!(plan(&format!("{flags} program")).binding.numbering, expected, "{flags}");
    }
}

#[test]
fn a_rankfile_gives_the_count_the_hosts_and_the_processors() {
    let text = "\u{feff}# two hosts\r\nrank 1=a slot=1:0-2\r\n\r\n  RANK 0 = b\tslot = 0, 1 # first\r\nrank 2=+n1\r\n";
    for flag in ["--rankfile FILE", "-rf FILE", "--map-by rankfile:FiLe=FILE", "--mca rmaps_rank_file_path FILE"] {
        assert_eq!(hosts(&format!("-H a,c {flag}"), text), "bac", "{flag}");
    }
    assert_eq!(hosts("-H a,c -rf FILE -n 2", text), "ba");
    let file = file(text);
    let pins = plan(&format!("-H a,c --use-hwthread-cpus -rf {:?} program", file.path())).pins;
    assert_eq!(pins, [Pin::parse("0,1", Unit::Thread), Pin::parse("1:0-2", Unit::Thread), None]);
}

#[test]
fn a_bad_rankfile_is_refused_with_its_line() {
    for (text, cause) in [
        ("", "has no line for rank 0"),
        ("rank 0=a slot=0", "has no line for rank 1"),
        ("rank 0=a\nrank 99999999999=a", "has no line for rank 1"),
        ("rank 0=a\nrank 0=b", "line 2: rank 0 is on line 1 too"),
        ("a slots=2", "line 1: expected rank NUMBER=HOST slot=LIST"),
        ("rank one=a", "expected a rank's number"),
        ("rank 0=a slot=1 2", "expected cores such as"),
        ("rank 0=a slot=", "expected cores such as"),
        ("rank 0=-oFlag slot=1", "expected a host name"),
        ("rank 0=+n1 slot=1", "there is no host 1"),
    ] {
        let message = refusal("-n 2 -rf FILE", text);
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn the_map_and_the_hosts_are_displayed() {
    let display = plan("-H a:3,b --map-by node --display allocation,map program").display;
    assert_eq!(display, "a slots=3\nb slots=1\na: ranks 0,2-3\nb: ranks 1\n");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_rankfile_gives_a_slot_for_each_rank_or_an_error_that_names_it(
        text in r"((rank [01]=(a|\+n0) slot=)?(rank|slot|[0-2]|99999999999999999999|[-:=,;*#+é \n]){0,4}\n){0,2}",
    ) {
        let ranks = file(&text);
        match request(&format!("-rf {:?} program", ranks.path())) {
            Ok(super::Request::Run(plan)) => prop_assert_eq!([plan.slots.len(), plan.pins.len()], [plan.programs[0].count; 2]),
            other => prop_assert!(other.unwrap_err().contains(&*ranks.path().to_string_lossy())),
        }
    }
}
