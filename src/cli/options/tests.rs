//! Command lines, config files and host files as people type them.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::layout::Slots;
use crate::placement::{Binding, Level};
use crate::variables::Variables;

pub fn request(line: &str) -> Result<Request, String> {
    parse(shlex::split(line).unwrap().into_iter().map(Into::into).collect())
}

pub fn plan(line: &str) -> Plan {
    match request(line) {
        Ok(Request::Run(plan)) => *plan,
        other => panic!("{line}: {other:?}"),
    }
}

/// Each program as `COUNT WORD|WORD`.
fn programs(line: &str) -> Vec<String> {
    let show = |program: &Program| format!("{} {}", program.count, program.words.join(OsStr::new("|")).display());
    plan(line).programs.iter().map(show).collect()
}

fn assignments(variables: &Variables) -> Vec<String> {
    variables.set.iter().map(|(name, value)| format!("{}={}", name.display(), value.display())).collect()
}

pub fn file(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

#[test]
fn every_way_to_ask_for_four_ranks_gives_four() {
    let ways = "-n 4;--n 4;-np 4;--np=4;-n4;-c 4;-N 4;-ppn 4;-host localhost:4;-H localhost:3,127.0.0.1;\
                -hosts [::1]:4;--map-by ppr:4:node;-host localhost:2 -n 4;--oversubscribe --allow-run-as-root -n 4 --";
    for way in ways.split(';') {
        assert_eq!(programs(&format!("{way} a")), ["4 a"], "{way}");
    }
    assert_eq!(programs("a"), ["1 a"]);
}

#[test]
fn words_after_a_program_are_its_own_until_a_colon() {
    assert_eq!(programs("-n 2 a -n 3 --help '' : b x:y : -n 3 c :"), ["2 a|-n|3|--help|", "1 b|x:y", "3 c"]);
}

#[test]
fn variables_belong_to_the_job_or_to_one_program() {
    let plan = plan("-genv A 1 -genv B=x=y -x C=3 -env D -4 --mca btl_sm ^tcp a : -x E=5 -env F= -gwdir /w b");
    assert_eq!(assignments(&plan.variables), ["A=1", "B=x=y", "C=3", "FERRULE_BTL_SM=^tcp"]);
    assert_eq!(assignments(&plan.programs[0].variables), ["D=-4"]);
    assert_eq!(assignments(&plan.programs[1].variables), ["E=5", "F="]);
    assert!(plan.programs.iter().all(|program| program.directory == Some("/w".into())));
}

#[test]
fn binding_takes_both_dialects() {
    let binding = plan("--map-by socket:PE=2:OVERSUBSCRIBE --bind-to core:overload-allowed a").binding;
    assert_eq!((binding.map, binding.bind, binding.width), (Some(Level::Package), Some(Level::Core), Some(2)));
    assert_eq!(plan("-bind-to hwthread:3 a").binding.width, Some(3));
    assert_eq!(plan("-bind-to user:0+1,2 a").binding.explicit, [vec![0, 1], vec![2]]);
    assert_eq!(plan("--map-by :OVERSUBSCRIBE a").binding, Binding::default());
}

#[test]
fn a_flag_that_is_not_honoured_warns_once() {
    let plan = plan("--membind a --membind b --prtemca a b -launcher fork --oversubscribe a");
    let expected = ["--membind", "--prtemca a"].map(|flag| format!("ignoring {flag}, which Ferrule does not support"));
    assert_eq!(plan.warnings, expected);
}

#[test]
fn the_flags_that_the_standard_suggests_are_taken() {
    for (list, count) in [("1:100", 10), ("2:100:3", 8), ("20:2:-6", 8), ("1,4,16", 4), ("-5:7,2", 7)] {
        assert_eq!(programs(&format!("-n 10 -soft {list} a : -n 12 b")), [format!("{count} a"), "12 b".into()]);
    }
    let line = format!("-arch {} -memory-alloc-kinds system,mpi:alloc_mem,cuda:device a", std::env::consts::ARCH);
    assert_eq!(plan(&line).warnings, ["ignoring -memory-alloc-kinds cuda:device, which Ferrule does not support"]);
}

#[test]
fn a_flag_with_two_meanings_is_told_by_its_value() {
    assert_eq!(plan("-n 2 -s 1 a").stdin, Some(1));
    assert_eq!(programs("-n 2 -s a"), ["2 a"]);
}

#[test]
fn the_manual_lists_every_flag_that_is_not_honoured() {
    let page = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/running.md"));
    let section = page.split_once("### Flags that are not honoured").unwrap().1.split("\n#").next().unwrap();
    let is_listed = |name: &str| section.contains(&format!("`-{name}`")) || section.contains(&format!("`--{name}`"));
    let ignored = flags::spellings().filter(|(_, flag)| matches!(flag, Flag::Ignored { .. }));
    assert_eq!(Vec::from_iter(ignored.map(|(name, _)| name).filter(|name| !is_listed(name))), [""; 0]);
}

#[test]
fn a_bad_line_is_refused_with_its_cause() {
    for (line, cause) in [
        ("--oversubscibe a", "unknown flag --oversubscibe; the nearest is --oversubscribe"),
        ("-pn 2 a", "unknown flag -pn"),
        ("-n a", "-n: expected a number from 1"),
        ("-n 0 a", "not \"0\""),
        ("-n", "-n: needs a value"),
        ("-n 2", "no program to run"),
        ("a : -n 2", "no program to run"),
        ("-n 2 : a", "must come before"),
        ("-l=1 a", "-l: takes no value"),
        ("-genv =1 a", "expected a name"),
        ("--abi lam a", "expected auto, none"),
        ("--bind-to cores a", "not \"cores\""),
        ("--timeout nan a", "a number of seconds"),
        ("--stdin 2 -n 2 a", "the last rank is 1"),
        ("-usize 1 -n 2 a", "the job has 2 ranks"),
        ("-host localhost,-oFlag:2 a", "expected a host name, not \"-oFlag:2\""),
        ("-f /no/such/file a", "cannot read /no/such/file"),
        ("-f /dev/zero a", "longer than 64 MiB"),
        ("-n 4194304 a", "4194304 ranks are too many for this host"),
        ("-n 40000 a : -n 40000 b", "80000 ranks are too many for this host"),
        ("-n 4194304 a : b", "4194305 ranks are too many"),
        ("-ppn 100000 -hosts n1,n2 a", "100000 ranks are too many for host n1"),
        ("-hosts n1,n2:4000000 a", "too many for host n2"),
        ("a : -host n1 -n 4000000 b", "too many for host n1"),
        ("--rank-by cores a", "--rank-by: expected slot, node"),
        ("--map-by rankfile a", "expected rankfile:file=NAME"),
        ("--output tga a", "--output: expected tag, rank"),
        ("-outfile-pattern '' a", "expected a file's name"),
        ("--prepend-env PATH x a", "such as PATH[:]"),
        ("-n 3 -soft 4:8 a", "-soft: 4:8 allows no count from 1 to 3"),
        ("-n 3 -soft 1:3:-1 a", "-soft: expected counts"),
        ("-s all a", "-s: expected a rank or none"),
        ("--serve-fd 5 a", "takes no program"),
    ] {
        let message = request(line).unwrap_err();
        assert!(message.contains(cause), "{line}: {message}");
    }
}

#[test]
fn host_files_are_read_in_both_dialects_and_from_any_editor() {
    let here = rustix::system::uname().nodename().to_string_lossy().to_uppercase();
    for text in [
        "localhost:3",
        "localhost\nlocalhost\n\nlocalhost\n",
        "\u{feff}# two lines\r\n  localhost slots = 2 max_slots=8 # ours\r\n\tme@127.0.0.1\r\n",
        "localhost : 2 ifhn=lo\r::1\r",
        &format!("{here}\u{a0}3\n"),
    ] {
        let hosts = file(text);
        assert_eq!(programs(&format!("-f {:?} a", hosts.path())), ["3 a"], "{text:?}");
    }
    for (text, cause) in [("# none\n", "names no host"), ("localhost\nlocalhost slot=2\n", "line 2: expected HOST")] {
        let hosts = file(text);
        assert!(request(&format!("-f {:?} a", hosts.path())).unwrap_err().contains(cause));
    }
}

#[test]
fn a_config_file_has_a_program_on_each_line() {
    let config = file("\u{feff}# it's a job\r\n-genv A 1\r\n-n 2 a \\\r\n  'x y' # first\r\n\r\n-n 3 b : c");
    assert_eq!(programs(&format!("-configfile {:?}", config.path())), ["2 a|x y", "3 b", "1 c"]);
    for (text, cause) in [
        ("a\nb 'x\n".into(), "line 2: a quote is not closed"),
        (format!("--app {:?}", config.path()), "includes itself"),
    ] {
        std::fs::write(&config, text).unwrap();
        assert!(request(&format!("--app {:?}", config.path())).unwrap_err().contains(cause));
    }
}

#[test]
fn comments_and_continued_lines_lose_no_program() {
    for (text, first) in [
        ("-n 1 a # from C:\\data\\\n", "1 a"),
        ("# from C:\\data\\\n-n 1 a # it's\n", "1 a"),
        ("-n 1 a x\\\\\n", "1 a|x\\"),
        ("-n 1 a 'x\\'\n", "1 a|x\\"),
        ("-n 1 a x#y '# z' \"\\\" #\" \\#\n", "1 a|x#y|# z|\" #|#"),
        ("-n\t1\u{a0}a '\u{a0}' \\ \r\n  x\r\n", "1 a|\u{a0}|x"),
        ("-n 1 a \\ # why\n  x\n", "1 a|x"),
        ("-n 1 a \\\n# old \\\n  x\n", "1 a|x"),
        ("-n 1 a \\\n# old\n", "1 a"),
        ("-n 1 a \\\n\n", "1 a"),
        ("-n 1 a \"x \\\n#y\"\n", "1 a|x #y"),
        ("-n 1 a :\n:\n\u{feff}", "1 a"),
    ] {
        let config = file(&format!("{text}-n 2 b"));
        assert_eq!(programs(&format!("--app {:?} -l", config.path())), [first, "2 b"], "{text:?}");
    }
}

#[test]
fn a_config_file_is_read_as_windows_saves_it_or_refused_with_the_line() {
    let config = file("");
    let line = format!("--app {:?}", config.path());
    let wide: Vec<_> = "\u{feff}a é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [&wide[..], b"a \xc3\xa9 # caf\xe9\nb\n\x1a"] {
        std::fs::write(&config, bytes).unwrap();
        assert_eq!(programs(&line), ["1 a|é", "1 b"]);
    }
    for (bytes, cause) in
        [(&b"a\nb caf\xe9"[..], "line 2: it is not UTF-8"), (b"a C:\\data\\\n-n 1 b", "line 1: the final")]
    {
        std::fs::write(&config, bytes).unwrap();
        assert!(request(&line).unwrap_err().contains(cause), "{cause}");
    }
}

/// Each run of slots as `HOST:COUNT`.
fn slots(line: &str) -> String {
    let show = |slots: &Slots| format!("{}:{}", slots.host.as_deref().unwrap_or("here"), slots.count);
    plan(line).slots.iter().map(show).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_line_of_a_host_file_means_what_it_says() {
    for (text, expected) in [
        ("n1 max_slots=4\nn2 slots=2 max-slots=8\nn3:3 max_slots=8", "n1:4 n2:2 n3:3"),
        ("n1 slots 4\nn2 slots: 2\n\"n3\" slots='3'", "n1:4 n2:2 n3:3"),
        ("n1 4 all.q@n1 UNDEFINED", "n1:4"),
        ("n1:2:ifhn=10.0.0.1\nn2:ifhn=fd00::2\n[fd00::3]:3:ifhn=n3-ib", "n1:2 n2:1 fd00::3:3"),
        ("n1:2:binding=user:0,1:user=Me\nn2:3 binding=user:4,5 user=you", "Me@n1:2 you@n2:3"),
        ("n1 slots=0\nn2:0\nn3 slots=2\nn4 slots=0 max_slots=4", "n3:2"),
        ("me@n1:2#ours", "me@n1:2"),
        ("fd00::7 slots=2\n[fd00::8]:3\nme@fe80::9%eth0\nn1 ::1", "fd00::7:2 fd00::8:3 me@fe80::9%eth0:1 n1:1 here:1"),
    ] {
        let hosts = file(text);
        assert_eq!(slots(&format!("-f {:?} a", hosts.path())), expected);
    }
    for (text, cause) in [
        ("n1 slots=0", "names no host with a slot"),
        ("n1 user=-oX", "expected a user's name"),
        ("n1:2:nic=a", "not \"nic=a\""),
        ("n1:2:3", "expected a host name"),
        ("n1\n4", "line 2: expected HOST"),
    ] {
        let hosts = file(text);
        assert!(request(&format!("-f {:?} a", hosts.path())).unwrap_err().contains(cause), "{text}");
    }
}

#[test]
fn a_program_runs_on_the_hosts_that_it_names() {
    assert_eq!(slots("-host n1 -n 2 a : -host n2 -n 3 b"), "n1:2 n2:3");
    assert_eq!(slots("-host n1:2,n2:2 a : -host n3,n4 -n 3 b : -n 2 c"), "n1:1 n3:1 n4:1 n3:1 n1:1 n2:1");
    assert_eq!(slots("-host n1:2,n2:2 a : -n 2 b"), "n1:2 n2:2");
}

#[test]
fn every_flag_in_the_help_is_known() {
    let words = include_str!("help.txt").split([' ', ',', ';', '\n']).filter(|word| word.starts_with('-'));
    let known = words.map(|word| flags::look_up(word.as_ref()).unwrap());
    assert!(known.count() > 30);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_host_file_gives_plain_hosts_or_an_error_that_names_it(
        text in r"(a|b\.c|::1|slots|user|[0-9]|99999999999999999999|[-:=,@#\[\] \t\r\n\x00\u{feff}\u{a0}İ;$']){0,14}",
    ) {
        let hosts = file(&text);
        match hosts::slots_in_file(hosts.path()) {
            Ok(slots) => {
                let is_plain = |host: &String| !host.starts_with('-') && !host.contains([' ', ';', '$', '\'']);
                prop_assert!(!slots.is_empty() && slots.iter().all(|slots| slots.count > 0 && slots.host.iter().all(is_plain)));
            }
            Err(message) => prop_assert!(message.contains(&*hosts.path().to_string_lossy())),
        }
    }

    #[test]
    fn any_line_gives_a_runnable_plan_or_an_error(
        words in prop::collection::vec("-n|-N|-x|-genv|-H|--map-by|--bind-to|:|--|-|[0-9]|ppr:[0-9]?:?|[-=:é0a]{0,4}", 0..8),
    ) {
        if let Ok(Request::Run(plan)) = parse(words.into_iter().map(Into::into).collect()) {
            prop_assert!(!plan.programs.is_empty());
            prop_assert!(plan.programs.iter().all(|program| program.count > 0 && !program.words.is_empty()));
        }
    }
}
