//! The PMI server by itself: scripted exchanges, a naive model, and noise.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Member;
use super::server::{Effect, Phase, Server};

/// A job of three ranks in two programs, and a job of one.
fn server() -> Server {
    let mut server = Server::new(0xab, 9);
    server.add_job([2, 1].into_iter(), Vec::new());
    server.add_job([1].into_iter(), vec![("PARENT".into(), "port".into())]);
    server
}

const SPACES: [&str; 2] = ["kvs_00000000000000ab_0", "kvs_00000000000000ab_1"];

fn send(server: &mut Server, from: usize, lines: &str) -> Vec<Effect> {
    lines.lines().for_each(|line| server.receive(Member(from), line.as_bytes()));
    std::iter::from_fn(|| server.next_effect()).collect()
}

fn ask(server: &mut Server, from: usize, line: &str) -> String {
    match &send(server, from, line)[..] {
        [Effect::Reply(to, reply)] if to.0 == from => String::from_utf8(reply.clone()).unwrap(),
        other => panic!("{line}: {other:?}"),
    }
}

#[test]
fn a_rank_learns_about_its_job_and_reads_any_jobs_keys() {
    let server = &mut server();
    assert_eq!(ask(server, 2, "cmd=get_appnum"), "cmd=appnum appnum=1");
    assert_eq!(ask(server, 2, "cmd=get_universe_size"), "cmd=universe_size size=9");
    assert_eq!(ask(server, 3, "cmd=get_my_kvsname"), format!("cmd=my_kvsname kvsname={}", SPACES[1]));
    let mut get = |space, key| ask(server, 0, &format!("cmd=get kvsname={space} key={key}"));
    assert!(get(SPACES[0], "PMI_process_mapping").ends_with("value=(vector,(0,1,3))"));
    assert!(get(SPACES[1], "PARENT").ends_with("rc=0 msg=success value=port"));
    assert!(get(SPACES[0], "PARENT").contains("rc=-1"));
    assert!(get("kvs_00000000000000ac_1", "PARENT").contains("rc=-1"));
}

#[test]
fn a_rank_may_start_again_after_finalize() {
    let server = &mut server();
    assert!(ask(server, 0, "cmd=init pmi_version=2 pmi_subversion=0").ends_with("rc=-1"));
    for _ in 0..2 {
        assert!(ask(server, 0, "cmd=init pmi_version=1 pmi_subversion=1").ends_with("rc=0 ferrule=1"));
        assert_eq!(server.phase(Member(0)), Phase::Initialized);
        assert_eq!(ask(server, 0, "cmd=finalize"), "cmd=finalize_ack");
        assert_eq!(server.phase(Member(0)), Phase::Finalized);
    }
}

#[test]
fn a_name_is_published_once_and_seen_by_every_job() {
    let server = &mut server();
    assert!(ask(server, 0, "cmd=publish_name service=my service port=a=1").contains("rc=0"));
    assert!(ask(server, 1, "cmd=publish_name service=my service port=b").contains("rc=-1"));
    assert!(ask(server, 3, "cmd=lookup_name service=my").contains("rc=-1"));
    assert_eq!(ask(server, 3, "cmd=lookup_name service=my service "), "cmd=lookup_result rc=0 msg=success port=a=1");
    assert!(ask(server, 0, "cmd=unpublish_name service=my service").contains("rc=0"));
    assert!(ask(server, 0, "cmd=unpublish_name service=my service").contains("rc=-1"));
}

#[test]
fn a_barrier_is_stranded_by_an_exit_before_or_during_it() {
    let stranded = [Effect::BarrierStuck { absent: Member(1), waiting: Member(0) }];
    let (before, during) = (&mut server(), &mut server());
    before.exited(Member(1));
    assert_eq!(send(before, 0, "cmd=barrier_in"), stranded);
    assert_eq!(send(during, 0, "cmd=barrier_in"), []);
    during.exited(Member(3));
    during.exited(Member(1));
    assert_eq!(send(during, 0, ""), stranded);
}

#[test]
fn a_spawn_is_gathered_from_all_its_blocks() {
    let server = &mut server();
    let first = "mcmd=spawn\nnprocs=2\nexecname=a b\ntotspawns=2\nspawnssofar=1\narg1=x=1 y\narg2=\nargcnt=2\n\
                 preput_num=1\npreput_key_0=K\npreput_val_0=v\ninfo_num=0\nendcmd";
    let second = "mcmd=spawn\nnprocs=1\nexecname=c\ntotspawns=2\nspawnssofar=2\nargcnt=0\npreput_num=0\ninfo_num=2\n\
                  info_key_0=wdir\ninfo_val_0=/w\ninfo_key_1=path\ninfo_val_1=/p\nendcmd";
    assert_eq!(send(server, 0, first), []);
    let [Effect::Spawn(Member(0), spawn)] = &send(server, 0, second)[..] else { panic!("no spawn") };
    let [one, two] = &spawn.programs[..] else { panic!("{spawn:?}") };
    assert_eq!((one.count, &one.words), (2, &vec!["a b".into(), "x=1 y".into(), "".into()]));
    assert_eq!((two.count, &two.directory, &two.search), (1, &Some("/w".into()), &Some("/p".into())));
    assert_eq!(spawn.preput, [("K".into(), "v".into())]);
}

#[test]
fn a_bad_request_is_named() {
    for (lines, cause) in [
        ("hello", "\"hello\": it has no field cmd"),
        ("cmd=dance", "no such command"),
        ("cmd=put key=a", "no field value"),
        ("cmd=barrier_in\ncmd=barrier_in", "in the barrier already"),
        ("mcmd=spawn\nnprocs=-1\nendcmd", "\"-1\" is not a number"),
        ("mcmd=spawn\nnprocs=1\nexecname=a\nargcnt=99999999999\nendcmd", "has no arg1"),
    ] {
        let effects = send(&mut server(), 0, lines);
        assert!(matches!(&effects[..], [Effect::Violation(_, fault)] if fault.contains(cause)), "{effects:?}");
    }
}

const NOISE: &str = "(m?cmd=(init|put|get|abort|spawn|barrier_in|lookup_name) )?((key|value|kvsname|exitcode)=\\PC{0,3} ?){0,4}\
                     |mcmd=spawn|endcmd|(nprocs|argcnt|info_num|execname)=-?[0-9]{0,22}|\\PC{0,9}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn keys_and_barriers_agree_with_a_model(
        steps in prop::collection::vec((0..3usize, 0..3, 0..2usize, "[ab]", "[!-~]{0,9}"), 0..60),
    ) {
        let server = &mut server();
        let (mut keys, mut waiting) = (HashMap::new(), Vec::new());
        for (rank, action, job, key, value) in steps {
            let place = format!("kvsname={} key={key}", SPACES[job]);
            if action == 0 {
                let reply = ask(server, rank, &format!("cmd=put {place} value={value}"));
                prop_assert_eq!(reply, "cmd=put_result rc=0 msg=success");
                keys.insert(place, value);
            } else if action == 1 {
                let reply = ask(server, rank, &format!("cmd=get {place}"));
                prop_assert_eq!(reply.strip_prefix("cmd=get_result rc=0 msg=success value="), keys.get(&place).map(|v| &**v));
            } else if !waiting.contains(&rank) {
                waiting.push(rank);
                let freed = if waiting.len() == 3 { std::mem::take(&mut waiting) } else { Vec::new() };
                let replies = freed.into_iter().map(|rank| Effect::Reply(Member(rank), "cmd=barrier_out".into()));
                prop_assert_eq!(send(server, rank, "cmd=barrier_in"), replies.collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn noise_from_one_job_does_not_disturb_another(lines in prop::collection::vec((0..3usize, NOISE), 0..40)) {
        let server = &mut server();
        for (rank, line) in lines {
            for effect in send(server, rank, &line) {
                if let Effect::Reply(to, reply) = effect {
                    prop_assert!(to.0 < 3 && reply.starts_with(b"cmd=") && !reply.contains(&b'\n'));
                }
            }
        }
        prop_assert_eq!(ask(server, 3, "cmd=barrier_in"), "cmd=barrier_out");
    }
}
