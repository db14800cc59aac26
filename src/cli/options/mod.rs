//! Reads `mpiexec`'s command line, in Hydra's dialect or Open MPI's, into a [`Plan`].

mod allocation;
mod binding;
pub mod completion;
mod config;
mod defaults;
mod exports;
mod files;
mod flags;
mod hosts;
mod mapping;
mod nodes;
mod output;
mod parser;
#[cfg(test)]
mod placement_tests;
mod plan;
mod rankfile;
mod settings;
mod slurm;
#[cfg(test)]
mod tests;
mod values;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use ferrule_sys::tunable;

use crate::layout::{self, Slots};
use crate::placement::Level;
use crate::program::Program;
use crate::stdio::pattern::Pattern;
use flags::{Flag, Scope};
use mapping::HostList;
use parser::Parser;
pub use plan::{Abi, Plan, SHARED_ALLOCATION};
use values::{abi, count, expected, soft_count, time_limit};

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
        parser.taken.push(std::mem::discriminant(&Flag::Timeout));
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
    parser.plan.allocation = allocation::identity(allocation::variable).map(|identity| identity.to_string());
    parser.take_settings()?;
    parser.share_hosts();
    parser.take_default_hosts()?;
    parser.take_allocation()?;
    parser.finish().map(|plan| Request::Run(Box::new(plan)))
}

impl Parser {
    fn take_program(&mut self, name: Option<OsString>) {
        let arguments = std::iter::from_fn(|| self.words.pop_front()).take_while(|word| word != ":");
        let words: Vec<_> = name.into_iter().chain(arguments).collect();
        if !words.is_empty() {
            self.plan.programs.push(Program { words, ..std::mem::take(&mut self.program) });
            self.earlier.push((self.soft.take(), std::mem::take(&mut self.lists)));
        }
    }

    /// The first program's hosts are the job's. They serve every program that names none.
    fn share_hosts(&mut self) {
        let mut lists: Vec<_> = self.earlier.iter_mut().map(|(_, lists)| std::mem::take(lists)).collect();
        let mut shared = lists.first_mut().map(std::mem::take).unwrap_or_default();
        shared.append(&mut self.lists);
        self.plan.slots = self.slots_of(shared);
        self.own_slots = lists.into_iter().map(|own| self.slots_of(own)).collect();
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
        self.taken.push(std::mem::discriminant(&flag));
        match flag {
            Flag::Count => self.program.count = count(text)?,
            Flag::Soft => self.soft = Some(text.into()),
            Flag::CountPer(Level::Machine) => self.mapping.density = Some((count(text)?, Level::Machine)),
            Flag::CountPer(level) => {
                self.mapping.density = Some((count(text)?, level));
                self.plan.binding.map.get_or_insert(level);
            }
            Flag::Hosts => self.lists.push(HostList::new(typed, hosts::entries_in_list(text)?, false)),
            Flag::HostFile => {
                self.has_machine_file |= typed.contains("machine");
                self.lists.push(HostList::new(typed, hosts::entries_in_file(value.as_ref(), false)?, true));
            }
            Flag::DefaultHostFile => self.default_hostfile = Some(value),
            Flag::RankFile => self.mapping.rankfile = Some(value.into()),
            Flag::RankMap => self.mapping.host_numbers = Some(text.into()),
            Flag::RankBy => self.take_ranking(text)?,
            Flag::Oversubscribe(allowed) => self.mapping.oversubscribes = Some(allowed),
            Flag::NoLocal => self.mapping.avoids_this_host = true,
            Flag::CountThreads => self.mapping.counts_threads = true,
            Flag::Architecture if text == std::env::consts::ARCH => {}
            Flag::Architecture => self.ignore(&format!("{typed} {text}")),
            Flag::MemoryKinds => {
                // The standard makes it a request. `mpi_memory_alloc_kinds` tells the program what it has.
                let is_ours = |kind: &&str| matches!(kind.split(':').next(), Some("mpi" | "system" | ""));
                text.split(',').filter(|kind| !is_ours(kind)).for_each(|kind| self.ignore(&format!("{typed} {kind}")));
            }
            Flag::Short(long, value) => self.take_flag(long, flags::look_up(long.as_ref())?.1, Some(value.into()))?,
            Flag::Ppr => self.take_flag(typed, Flag::MapBy, Some(format!("ppr:{text}").into()))?,
            Flag::RemoteShellWords => self.shell_words = values::words(text)?,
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
            Flag::Withhold => self.exported().withheld.push(value),
            Flag::Extend { at_start } => self.extend_variable(&value, at_start)?,
            Flag::InheritAll(scope) => self.variables(scope).inherit_only = None,
            Flag::InheritNone(scope) => drop(self.variables(scope).inherit_only.get_or_insert_default()),
            Flag::InheritOnly(scope) => {
                self.variables(scope).inherit_only.get_or_insert_default().extend(text.split(',').map(Into::into));
            }
            Flag::Tunable | Flag::LauncherParameter => {
                let (name, value) = self.pair(&value)?;
                if !self.take_parameter(&name.to_string_lossy(), value, matches!(flag, Flag::LauncherParameter)) {
                    self.ignore(&format!("{typed} {}", name.display()));
                }
            }
            Flag::Abi => self.plan.abi = abi(text)?,
            Flag::BindTo | Flag::MapBy | Flag::Processors | Flag::Width => self.take_binding(typed, flag, text)?,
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
            Flag::Label => self.plan.tag = Some(Pattern::with_escapes("[%r] ".as_ref())),
            Flag::Pattern => self.plan.tag = Some(Pattern::with_escapes(&value)),
            Flag::TagOutput => self.plan.tag = Some(output::job_rank_stream()),
            Flag::Timestamp(stamp) => self.stamp = Some(stamp),
            Flag::FilePattern(stream) => self.take_file_pattern(stream, &value)?,
            Flag::OutputFolder => self.take_output_name(value.as_bytes(), true)?,
            Flag::OutputList => self.take_output_list(typed, &value)?,
            Flag::Display => text.to_lowercase().split(',').for_each(|item| self.display(typed, item)),
            Flag::DryRun => self.plan.is_dry_run = true,
            Flag::StdinOrPreload => {
                let is_ranks = |word: &OsString| {
                    word == "all" || word.as_bytes().iter().all(|byte| b"0123456789,-".contains(byte))
                };
                if self.words.front().is_some_and(|word| word != "--" && is_ranks(word)) {
                    self.take_flag(typed, Flag::Stdin, None)?;
                } else {
                    self.ignore(typed);
                }
            }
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

    fn display(&mut self, typed: &str, item: &str) {
        match item {
            "map" | "map-devel" => self.shows_map = true,
            "allocation" | "alloc" => self.shows_allocation = true,
            "bindings" | "bind" => self.plan.report_bindings = true,
            _ => self.ignore(&format!("{typed} {item}")),
        }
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
        if self.plan.serve.is_some() {
            let plan = Plan { stdin: None, ..self.plan };
            return if plan.programs.is_empty() { Ok(plan) } else { Err("--serve-fd takes no program".into()) };
        }
        if self.plan.programs.is_empty() || self.program.count != 0 {
            return Err("no program to run; try `mpiexec -n 4 PROGRAM` or `mpiexec --help`".into());
        }
        if self.mapping.counts_threads && self.plan.binding.width.is_some() {
            self.plan.binding.bind.get_or_insert(Level::Thread);
        }
        let slots = self.count_slots()?;
        self.take_remote_shell();
        if self.shows_allocation {
            let hosts = if self.plan.slots.is_empty() {
                vec![Slots { host: None, count: slots }]
            } else {
                self.plan.slots.clone()
            };
            for Slots { host, count } in layout::by_host(&[hosts, self.own_slots.concat()].concat()) {
                self.plan.display += &format!("{} slots={count}\n", layout::name_of(host.as_deref()));
            }
        }
        let default_count = if self.plan.programs.len() == 1 { slots } else { 1 };
        for (program, (soft, _)) in self.plan.programs.iter_mut().zip(&self.earlier) {
            program.directory = program.directory.take().or_else(|| self.directory.clone());
            if program.count == 0 {
                program.count = default_count;
            }
            if let Some(list) = soft {
                program.count = soft_count(list, program.count).map_err(|why| format!("-soft: {why}"))?;
            }
        }
        self.order_slots()?;
        let mut plan = self.plan;
        let size: usize = plan.programs.iter().map(|program| program.count).sum();
        if self.shows_map {
            plan.display += &layout::describe(&plan.slots, size);
        }
        if let Some(stamp) = self.stamp {
            plan.tag = Some(stamp.before(plan.tag));
        }
        match (plan.stdin, plan.universe) {
            (Some(rank), _) if rank >= size => Err(format!("--stdin is {rank}, but the last rank is {}", size - 1)),
            (_, Some(universe)) if universe < size => {
                Err(format!("-usize is {universe}, but the job has {size} ranks"))
            }
            _ => Ok(plan),
        }
    }
}
