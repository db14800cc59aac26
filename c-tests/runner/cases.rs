//! Turns the files `c-tests/CHAPTER/*.c` into tests: one for each case, world size and variant, named
//! `CHAPTER/FILE::CASE/nRANKS[/VARIANT]`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::compile::{Compiler, output_of};
use crate::job::{Job, Launcher, Outcome};
use crate::options::{Options, repository};
use crate::trial::{Trial, map_in_parallel};

const NOT_CHAPTERS: [&str; 6] = ["bench", "examples", "fortran", "outside", "random", "runner"];

pub struct TestFile {
    /// `CHAPTER/FILE`.
    pub name: String,
    /// The cases in its text, including those that the preprocessor may drop.
    declared: Vec<String>,
}

/// A row of the table that a compiled test file prints. `check.h` explains the fields.
#[derive(Default)]
struct Case {
    name: String,
    ranks: Vec<u32>,
    env: String,
    variants: Vec<String>,
    seconds: Option<u32>,
    victims: u32,
    spawned_victims: u32,
    dies_saying: Option<String>,
    not_on_peer: Option<String>,
}

pub fn test_files() -> Result<Vec<TestFile>> {
    let root = repository().join("c-tests");
    let is_chapter = |path: &PathBuf| path.is_dir() && !NOT_CHAPTERS.iter().any(|name| path.ends_with(name));
    let mut files = Vec::new();
    for chapter in entries(&root)?.into_iter().filter(is_chapter) {
        for source in entries(&chapter)?.into_iter().filter(|path| path.extension() == Some("c".as_ref())) {
            let text = fs::read_to_string(&source)?;
            let declared = text.lines().filter_map(|line| line.strip_prefix("CASE(")?.split(',').next());
            let name = source.strip_prefix(&root)?.with_extension("").display().to_string();
            files.push(TestFile { name, declared: declared.map(String::from).collect() });
        }
    }
    Ok(files)
}

pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(folder).with_context(|| format!("reading {}", folder.display()))?;
    let mut paths = listing.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Compiles the files that the filters reach. One that does not compile becomes a failing test, and the rest still run.
pub fn trials<'a>(options: &'a Options, compiler: &Compiler, launcher: &'a Launcher) -> Result<Vec<Trial<'a>>> {
    let mut files = test_files()?;
    files.retain(|file| {
        options.selects(&file.name) || file.declared.iter().any(|case| options.may_select_jobs_of(&file.name_of(case)))
    });
    let tables = map_in_parallel(&files, options.jobs, |file| file.compile(compiler));
    let mut trials = Vec::new();
    for (file, table) in files.iter().zip(tables) {
        match table {
            Ok((program, cases)) => {
                let jobs = cases.iter().flat_map(|case| case.trials(file, &program, options, launcher));
                let all = jobs.chain(file.dropped_cases(&cases, options));
                trials.extend(all.filter(|trial| options.selects(&trial.name)));
            }
            Err(error) => trials.push(Trial::new(file.name.clone(), move || Err(anyhow!("{error:#}")))),
        }
    }
    Ok(trials)
}

impl TestFile {
    fn name_of(&self, case: &str) -> String {
        format!("{}::{case}", self.name)
    }

    fn compile(&self, compiler: &Compiler) -> Result<(PathBuf, Vec<Case>)> {
        ensure!(!self.declared.is_empty(), "no line starts with CASE(");
        let program = compiler.test_program(&self.name)?;
        let cases = parse_table(&output_of(Command::new(&program).env_remove("LD_LIBRARY_PATH"))?)?;
        for case in &cases {
            ensure!(self.declared.contains(&case.name), "no line starts with CASE({},", case.name);
            ensure!(!case.ranks.is_empty(), "{} has no .ranks", case.name);
        }
        Ok((program, cases))
    }

    /// Another MPI's header may be too old for a case. Ours must never be.
    fn dropped_cases<'a>(&self, compiled: &[Case], options: &Options) -> Vec<Trial<'a>> {
        let dropped = self.declared.iter().filter(|name| compiled.iter().all(|case| case.name != **name));
        let report = |name: &String| match options.foreign_mpicc {
            Some(_) => Trial::left_out(self.name_of(name), "this mpi.h lacks what it needs"),
            None => Trial::new(self.name_of(name), || bail!("the preprocessor drops this case with our own mpi.h")),
        };
        dropped.map(report).collect()
    }
}

fn parse_table(text: &str) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for line in text.lines() {
        let (key, value) = line.split_once(' ').unwrap_or((line, ""));
        if key == "case" {
            cases.push(Case::default());
        }
        match (key, cases.last_mut()) {
            ("case", Some(case)) => case.name = value.into(),
            ("ranks", Some(case)) => case.ranks.push(value.parse()?),
            ("env", Some(case)) => case.env = value.into(),
            ("variant", Some(case)) => case.variants.push(value.into()),
            ("seconds", Some(case)) => case.seconds = Some(value.parse()?),
            ("victims", Some(case)) => case.victims = value.parse()?,
            ("spawned-victims", Some(case)) => case.spawned_victims = value.parse()?,
            ("dies-saying", Some(case)) => case.dies_saying = Some(value.into()),
            ("not-on-peer", Some(case)) => case.not_on_peer = Some(value.into()),
            _ => bail!("the case table has a stray line: {line}"),
        }
    }
    Ok(cases)
}

impl Case {
    fn trials<'a>(&self, file: &TestFile, program: &Path, options: &Options, launcher: &'a Launcher) -> Vec<Trial<'a>> {
        let on_peer = options.stage().is_none();
        let mut trials = Vec::new();
        for &ranks in &self.ranks {
            for variant in std::iter::once("").chain(self.variants.iter().map(String::as_str)) {
                let parts = [file.name_of(&self.name), format!("n{ranks}")];
                let name = variant.split_whitespace().fold(parts.join("/"), |name, word| format!("{name}/{word}"));
                let marked = self.not_on_peer.as_deref().filter(|_| !options.ignore_marks);
                let varied = (!variant.is_empty()).then_some("variants steer Ferrule's protocols");
                if on_peer && let Some(reason) = marked.or(varied) {
                    trials.push(Trial::left_out(name, reason));
                    continue;
                }
                let job = Job {
                    command: vec![program.into(), self.name.clone().into(), ranks.to_string().into()],
                    ranks: Some(ranks),
                    settings: self.env.split_whitespace().chain(variant.split_whitespace()).map(String::from).collect(),
                    seconds: self.seconds,
                };
                let dies_saying = self.dies_saying.clone();
                let (survivors, deaths) = (ranks - self.victims, self.victims + self.spawned_victims);
                trials.push(Trial::new(name, move || match &dies_saying {
                    Some(text) => expect_death(&launcher.run(&job)?, text, on_peer),
                    None => expect_health(&launcher.run(&job)?, survivors, deaths, on_peer),
                }));
            }
        }
        trials
    }
}

/// Every rank that survives must reach the end of the case. Peers may chatter; we may not.
fn expect_health(outcome: &Outcome, ranks: u32, deaths: u32, on_peer: bool) -> Result<()> {
    ensure!(outcome.status.success(), "{outcome}");
    let finished = outcome.stdout.matches("passed\n").count();
    ensure!(finished == ranks as usize, "{finished} of {ranks} ranks reached the end\n{outcome}");
    let obituaries = outcome.stderr.lines().filter(|line| line.ends_with("; the job goes on without it")).count();
    ensure!(obituaries == deaths as usize, "{obituaries} ranks were said to die, and {deaths} should have\n{outcome}");
    let is_quiet = outcome.stderr.lines().count() == obituaries && outcome.stdout == "passed\n".repeat(finished);
    ensure!(is_quiet || on_peer, "a healthy job prints nothing\n{outcome}");
    Ok(())
}

/// A peer has its own wording, so it only has to die.
fn expect_death(outcome: &Outcome, text: &str, on_peer: bool) -> Result<()> {
    ensure!(!outcome.stderr.contains("check failed on rank"), "{outcome}");
    ensure!(!outcome.status.success(), "the job should have failed\n{outcome}");
    ensure!(on_peer || outcome.stderr.contains(text), "the job should have said: {text}\n{outcome}");
    Ok(())
}
