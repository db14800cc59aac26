//! Reads `mpiexec`'s command line, in Hydra's dialect or Open MPI's, into a [`Plan`].

mod allocation;
mod binding;
pub mod completion;
mod config;
mod defaults;
mod files;
mod flags;
mod hosts;
mod nodes;
mod parser;
mod plan;
mod slurm;
#[cfg(test)]
mod tests;
mod values;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use ferrule_sys::tunable;

use crate::layout;
use crate::program::Program;
use flags::{Flag, Scope};
use parser::Parser;
pub use plan::{Abi, Plan, SHARED_ALLOCATION, Tag};
use values::{abi, assignment, count, expected, time_limit};

/// More config files than this can only be one that names itself.
const MAX_CONFIG_FILES: usize = 64;

#[derive(Debug)]
pub enum Request {
    Help,
    Version,
    /// Serve the launcher of a job that has ranks on this host.
    Helper,
    Run(Box<Plan>),
}

pub fn parse(words: Vec<OsString>) -> Result<Request, String> {
    let plan = Plan { stdin: Some(0), grace: Duration::from_secs(3), ..Plan::default() };
    let mut parser = Parser { words: words.into(), plan, ..Parser::default() };
    if let Some(limit) = std::env::var_os("MPIEXEC_TIMEOUT").filter(|limit| !limit.is_empty()) {
        parser.plan.timeout = time_limit(&limit.to_string_lossy()).map_err(|why| format!("MPIEXEC_TIMEOUT: {why}"))?;
    }
    while let Some(word) = parser.words.pop_front() {
        if word == "--" {
            parser.take_program(None);
        } else if word.as_bytes().starts_with(b"-") {
            let (typed, flag, attached) = flags::look_up(&word)?;
            match flag {
                Flag::Help => return Ok(Request::Help),
                Flag::Version => return Ok(Request::Version),
                Flag::Helper => return Ok(Request::Helper),
                _ => parser.take_flag(&typed, flag, attached).map_err(|why| format!("{typed}: {why}"))?,
            }
        } else if word != ":" {
            parser.take_program(Some(word));
        } else if parser.program.count != 0 {
            return Err("a program's name must come before \":\"".into());
        }
    }
    parser.share_hosts();
    parser.take_hydra_defaults()?;
    parser.take_allocation()?;
    parser.finish().map(|plan| Request::Run(Box::new(plan)))
}

impl Parser {
    fn take_program(&mut self, name: Option<OsString>) {
        let arguments = std::iter::from_fn(|| self.words.pop_front()).take_while(|word| word != ":");
        let words: Vec<_> = name.into_iter().chain(arguments).collect();
        if !words.is_empty() {
            self.plan.programs.push(Program { words, ..std::mem::take(&mut self.program) });
            self.own_slots.push(std::mem::take(&mut self.plan.slots));
        }
    }

    /// The first program's hosts are the job's. They serve every program that names none.
    fn share_hosts(&mut self) {
        if let Some(first) = self.own_slots.first_mut() {
            self.plan.slots.splice(..0, std::mem::take(first));
        }
    }

    fn take_flag(&mut self, typed: &str, flag: Flag, attached: Option<OsString>) -> Result<(), String> {
        if let Some(value) = attached {
            if !flag.takes_value() {
                return Err("takes no value".into());
            }
            self.words.push_front(value);
        }
        let value = if flag.takes_value() { self.value()? } else { OsString::new() };
        let text = &*value.to_string_lossy();
        match flag {
            Flag::Count => self.program.count = count(text)?,
            Flag::CountPer(level) => self.density = Some((count(text)?, level)),
            Flag::Hosts => self.plan.slots.extend(hosts::slots_in_list(text)?),
            Flag::HostFile => self.plan.slots.extend(hosts::slots_in_file(value.as_ref())?),
            Flag::RemoteShell => self.plan.remote_shell = Some(value),
            Flag::Launcher => match text {
                "ssh" => self.prefers_ssh = true,
                "slurm" => self.plan.through_srun = true,
                // Their starters are used wherever they can be.
                "lsf" | "sge" => {}
                "fork" => self.forks = true,
                "rsh" => drop(self.plan.remote_shell.get_or_insert(value.clone())),
                _ => self.ignore(&format!("{typed} {text}")),
            },
            Flag::ConfigFile => self.include(&value)?,
            Flag::Directory(Scope::Program) => self.program.directory = Some(value.into()),
            Flag::Directory(Scope::Job) => self.directory = Some(value.into()),
            Flag::Search => self.program.search = Some(value),
            Flag::Set(scope) => {
                let pair = self.pair(&value)?;
                self.variables(scope).set.push(pair);
            }
            Flag::Export => self.export(&value)?,
            Flag::InheritAll(scope) => self.variables(scope).inherit_only = None,
            Flag::InheritNone(scope) => drop(self.variables(scope).inherit_only.get_or_insert_default()),
            Flag::InheritOnly(scope) => {
                self.variables(scope).inherit_only.get_or_insert_default().extend(text.split(',').map(Into::into));
            }
            Flag::Tunable => {
                let (name, value) = self.pair(&value)?;
                self.tune(&name.to_string_lossy(), value);
            }
            Flag::Abi => self.plan.abi = abi(text)?,
            Flag::BindTo | Flag::MapBy | Flag::Processors | Flag::Width => self.take_binding(typed, flag, text)?,
            Flag::BindToLevel(level) => self.plan.binding.bind = Some(level),
            Flag::Switch(name) => self.tune(name, "true".into()),
            Flag::Alias(name) => self.tune(name, value),
            Flag::Folder(name) => {
                self.tune(name, std::path::absolute(&value).map_err(|_| expected("a folder", text))?.into())
            }
            Flag::WithFt => match text {
                "ulfm" | "mpi" | "yes" | "true" => self.tune("ft_on_failure", "continue".into()),
                "no" | "false" | "none" => self.tune("ft_on_failure", "abort".into()),
                _ => self.ignore(&format!("{typed} {text}")),
            },
            Flag::ReportBindings => self.plan.report_bindings = true,
            Flag::Label => self.plan.tag = Some(Tag::Pattern("[%r] ".into())),
            Flag::Pattern => self.plan.tag = Some(Tag::Pattern(text.into())),
            Flag::TagOutput => self.plan.tag = Some(Tag::JobRankStream),
            Flag::MergeStderr => self.plan.merge_stderr = true,
            Flag::Stdin if text == "none" => self.plan.stdin = None,
            Flag::Stdin => self.plan.stdin = Some(text.parse().map_err(|_| expected("a rank or none", text))?),
            Flag::Timeout => self.plan.timeout = time_limit(text)?,
            Flag::Grace => self.plan.grace = time_limit(text)?.unwrap_or_default(),
            Flag::Universe if ["system", "infinite"].contains(&&*text.to_lowercase()) => self.plan.universe = None,
            Flag::Universe => self.plan.universe = Some(count(text)?),
            Flag::Serve => self.plan.serve = Some(text.parse().map_err(|_| expected("a descriptor", text))?),
            Flag::Needless { values } | Flag::Ignored { values } => {
                (1..values).try_for_each(|_| self.value().map(drop))?;
                if matches!(flag, Flag::Ignored { .. }) {
                    self.ignore(typed);
                }
            }
            Flag::Help | Flag::Version | Flag::Helper => {}
        }
        Ok(())
    }

    fn tune(&mut self, name: &str, value: OsString) {
        self.plan.variables.set.push((tunable::variable_for(name).into(), value));
    }

    /// Open MPI's `-x`: for the whole job before the first program, and for one program after that.
    fn export(&mut self, word: &OsStr) -> Result<(), String> {
        let (name, value) = assignment(word)?;
        let scope = if self.plan.programs.is_empty() { Scope::Job } else { Scope::Program };
        match value.or_else(|| std::env::var_os(&name)) {
            Some(value) => self.variables(scope).set.push((name, value)),
            None => self.plan.warnings.push(format!("-x {}: there is no such variable", name.display())),
        }
        Ok(())
    }

    fn include(&mut self, file: &OsStr) -> Result<(), String> {
        self.config_files += 1;
        if self.config_files > MAX_CONFIG_FILES {
            return Err(format!("{} includes itself", file.display()));
        }
        // Flags after the file are ours, and no arguments of its last program.
        if self.words.front().is_some_and(|word| word.as_bytes().starts_with(b"-")) {
            self.words.push_front(":".into());
        }
        config::words(file.as_ref())?.into_iter().rev().for_each(|word| self.words.push_front(word));
        Ok(())
    }

    fn finish(mut self) -> Result<Plan, String> {
        let mut plan = self.plan;
        if plan.serve.is_some() {
            plan.stdin = None;
            return if plan.programs.is_empty() { Ok(plan) } else { Err("--serve-fd takes no program".into()) };
        }
        if plan.programs.is_empty() || self.program.count != 0 {
            return Err("no program to run; try `mpiexec -n 4 PROGRAM` or `mpiexec --help`".into());
        }
        let dense = self.density.map(|(ranks, level)| ranks * level.count(&plan.binding));
        for list in self.own_slots.iter_mut().chain([&mut plan.slots]) {
            if let Some(count) = dense {
                let mut seen = std::collections::HashSet::new();
                list.retain(|slots| seen.insert(slots.host.clone()));
                list.iter_mut().for_each(|slots| slots.count = count);
            }
            if self.forks {
                list.iter_mut().for_each(|slots| slots.host = None);
            }
        }
        let slots = plan.slots.iter().map(|slots| slots.count).sum::<usize>().max(dense.unwrap_or(1));
        let default_count = if plan.programs.len() == 1 { slots } else { 1 };
        for program in &mut plan.programs {
            program.directory = program.directory.take().or_else(|| self.directory.clone());
            if program.count == 0 {
                program.count = default_count;
            }
        }
        let size: usize = plan.programs.iter().map(|program| program.count).sum();
        if self.own_slots.iter().any(|own| !own.is_empty()) {
            let counts = plan.programs.iter().map(|program| program.count);
            plan.slots = layout::of_programs(&plan.slots, self.own_slots.iter().zip(counts))?;
        }
        layout::tally(&plan.slots, 0, size)?;
        match (plan.stdin, plan.universe) {
            (Some(rank), _) if rank >= size => Err(format!("--stdin is {rank}, but the last rank is {}", size - 1)),
            (_, Some(universe)) if universe < size => {
                Err(format!("-usize is {universe}, but the job has {size} ranks"))
            }
            _ => Ok(plan),
        }
    }
}
