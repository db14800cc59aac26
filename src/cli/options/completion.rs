//! What may be typed next on a command line of `mpiexec` or `ferrule`. The shells' scripts only ask, so they cannot
//! differ from the table of flags.

use ferrule_sys::tunable::{self, Kind};

use super::flags::{self, Flag};
use crate::tree;

#[derive(Debug, PartialEq)]
enum Next {
    Files,
    Commands,
    Words(Vec<String>),
}

fn words<Word: Into<String>>(words: impl IntoIterator<Item = Word>) -> Next {
    Next::Words(words.into_iter().map(Into::into).collect())
}

/// The answer for `line`, which ends at the cursor: a line `files`, `commands` or `words`, and then each word that fits.
pub fn complete(line: &str) -> String {
    match next_on(line) {
        Next::Files => "files\n".into(),
        Next::Commands => "commands\n".into(),
        Next::Words(words) => words.iter().fold("words\n".into(), |text, word| text + word + "\n"),
    }
}

fn next_on(line: &str) -> Next {
    // The added letter makes a word of the nothing that follows a blank.
    let mut typed = shlex::split(&format!("{line}x")).unwrap_or_default();
    let mut begun = typed.pop().unwrap_or_default();
    begun.pop();
    let next = match &typed.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => Next::Files,
        [command, rest @ ..] if command.rsplit('/').next() == Some("ferrule") => match rest {
            [] => words(["info", "env", "status", "--help", "--version"]),
            ["info"] => words(["--markdown"]),
            _ => Next::Words(Vec::new()),
        },
        [_, rest @ ..] => next_for_launcher(rest, &begun),
    };
    match next {
        Next::Words(all) => words(all.into_iter().filter(|word| word.starts_with(&begun))),
        other => other,
    }
}

fn next_for_launcher(mut typed: &[&str], begun: &str) -> Next {
    while let [word, rest @ ..] = typed {
        let taken = if word.starts_with('-') && *word != "--" {
            let Ok((_, flag, attached)) = flags::look_up(word.as_ref()) else { return Next::Files };
            let values: Vec<_> = attached.iter().flat_map(|value| value.to_str()).chain(rest.iter().copied()).collect();
            let count = value_count(flag, values.first().copied());
            if values.len() < count {
                return value_of(flag, values.first().copied());
            }
            count.saturating_sub(attached.iter().len())
        } else if let Some(separator) = typed.iter().position(|word| *word == ":") {
            separator
        } else {
            return if typed == ["--"] { Next::Commands } else { Next::Files };
        };
        typed = &rest[taken..];
    }
    match begun.as_bytes() {
        [b'-', b'-', ..] => words(offered().filter(|name| name.len() > 2).map(|name| format!("--{name}"))),
        [b'-', rest @ ..] if !rest.contains(&b'=') => words(offered().map(|name| format!("-{name}"))),
        _ => Next::Commands,
    }
}

/// The spellings of the flags that do something for a user.
fn offered() -> impl Iterator<Item = &'static str> {
    let is_hidden = |flag| matches!(flag, Flag::Needless { .. } | Flag::Ignored { .. } | Flag::Serve | Flag::Helper);
    flags::spellings().filter(move |(_, flag)| !is_hidden(*flag)).map(|(name, _)| name)
}

fn value_count(flag: Flag, first: Option<&str>) -> usize {
    match flag {
        Flag::Needless { values } | Flag::Ignored { values } => values,
        Flag::Extend { .. } => 2,
        Flag::Set(_) | Flag::Tunable | Flag::LauncherParameter if !first.is_some_and(|name| name.contains('=')) => 2,
        _ => flag.takes_value().into(),
    }
}

/// `first` is the value that a flag with two has been given already.
fn value_of(flag: Flag, first: Option<&str>) -> Next {
    match (flag, first) {
        (Flag::Tunable, None) => words(tunable::all().iter().map(|tunable| tunable.name)),
        (Flag::Tunable, Some(name)) | (Flag::Alias(name), _) => match tunable::find(name).map(|found| &found.kind) {
            Some(Kind::Choice(choices)) => words(choices.iter().copied()),
            Some(Kind::Flag { .. }) => words(["true", "false"]),
            Some(Kind::Number { .. } | Kind::Bytes { .. }) => Next::Words(Vec::new()),
            Some(Kind::Text { .. }) | None => Next::Files,
        },
        (Flag::Abi, _) => words(["auto", "none"].into_iter().chain(tree::ABIS.map(|(name, _)| name))),
        (Flag::BindTo | Flag::MapBy, _) => {
            words(["none", "hwthread", "core", "l1cache", "l2cache", "l3cache", "numa", "socket"])
        }
        (Flag::RankBy, _) => words(["slot", "node", "fill", "span"]),
        (Flag::Display, _) => words(["map", "allocation", "bindings"]),
        (Flag::OutputList, _) => words(["tag", "rank", "timestamp", "merge-stderr-to-stdout"]),
        (Flag::DefaultHostFile | Flag::RankFile | Flag::FilePattern(_) | Flag::OutputFolder, _) => Next::Files,
        (Flag::Launcher, _) => words(["ssh", "slurm", "fork"]),
        (Flag::WithFt, _) => words(["ulfm", "no"]),
        (Flag::RemoteShell, _) => Next::Commands,
        (Flag::HostFile | Flag::ConfigFile | Flag::Directory(_) | Flag::Folder(_) | Flag::Search, _) => Next::Files,
        _ => Next::Words(Vec::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_their_values_and_the_program_follow_each_other() {
        for (line, expected) in [
            ("mpiexec --on-f", words(["--on-failure"])),
            ("mpiexec -n4 -l -ab", words(["-abi"])),
            ("mpiexec -n ", Next::Words(Vec::new())),
            ("mpiexec -host a:2 --on-failure ", words(["abort", "continue", "restart"])),
            ("mpiexec --mca mpi_deadlock_w", words(["mpi_deadlock_warn_time"])),
            ("mpiexec --mca=mpi_check t", words(["true"])),
            ("mpiexec --trace ", Next::Files),
            ("mpiexec -genv A 'b c' -genv D=e --np=2 ./", Next::Commands),
            ("mpiexec -n 2 -- ", Next::Commands),
            ("mpiexec -n 2 ./program --ab", Next::Files),
            ("mpirun ./program -n : --abi o", words(["openmpi"])),
            ("mpiexec --unknown ", Next::Files),
            ("mpiexec -wdir 'open quo", Next::Files),
            ("'/a b/ferrule' st", words(["status"])),
            ("", Next::Files),
        ] {
            assert_eq!(next_on(line), expected, "{line}");
        }
    }

    #[test]
    fn the_parser_takes_every_value_that_is_offered_without_a_warning() {
        for name in offered().filter(|name| !["mca", "gmca", "omca"].contains(name)) {
            let flag = format!("-{name}");
            let Next::Words(values) = value_of(flags::look_up(flag.as_ref()).unwrap().1, None) else { continue };
            for value in values {
                let request = crate::options::parse(vec![flag.clone().into(), value.into(), "program".into()]);
                let is_clean = matches!(&request, Ok(crate::options::Request::Run(plan)) if plan.warnings.is_empty());
                assert!(is_clean, "{flag}: {request:?}");
            }
        }
    }

    #[test]
    fn the_manual_page_has_every_flag_and_no_text_has_another() {
        let page = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/man/mpiexec.1")).replace("\\-", "-");
        let named_in = |text: &str| -> Vec<String> {
            let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-');
            let names = words.filter_map(|word| word.strip_prefix("--").or(word.strip_prefix('-')));
            names.filter(|name| !name.is_empty()).map(String::from).collect()
        };
        let in_page = named_in(&page);
        let missing: Vec<_> = offered().filter(|name| !in_page.iter().any(|named| named == name)).collect();
        assert!(missing.is_empty(), "docs/man/mpiexec.1 lacks {missing:?}");
        for name in in_page.iter().chain(&named_in(include_str!("help.txt"))) {
            assert!(flags::spellings().any(|(spelling, _)| spelling == name), "-{name} is described, but is no flag");
        }
    }
}
