//! The values of the flags that map and bind ranks.

use super::flags::Flag;
use super::hosts;
use super::mapping::{HostList, Ranking};
use super::parser::Parser;
use super::values::{count, expected};
use crate::placement::{Level, parse_processors};

/// Objects of other launchers that we cannot find, with or without a number after them.
const UNKNOWN_OBJECTS: [&str; 9] = ["dist", "gpu", "pci", "ib", "en", "eth", "hfi", "l4", "l5"];
/// Modifiers that ask for what happens anyway.
const NEEDLESS: [&str; 6] = ["overload-allowed", "overload", "if-supported", "ordered", "corecpus", "inherit"];

impl Parser {
    pub(super) fn take_binding(&mut self, typed: &str, flag: Flag, text: &str) -> Result<(), String> {
        let lower = &*text.to_lowercase();
        match (flag, lower.strip_prefix("user:")) {
            (Flag::Width, _) => self.plan.binding.width = Some(count(text)?),
            (Flag::Processors, _) => self.plan.binding.within = Some(processors(text)?),
            (_, Some(sets)) => {
                self.plan.binding.explicit = sets.split(',').map(processors).collect::<Result<_, _>>()?
            }
            // Intel MPI's `-binding pin=1;domain=auto`.
            (Flag::BindTo, _) if text.split(':').next().is_some_and(|first| first.contains('=')) => {
                self.ignore(&format!("{typed} {text}"));
            }
            _ => self.take_policy(typed, flag, text)?,
        }
        Ok(())
    }

    pub(super) fn take_ranking(&mut self, text: &str) -> Result<(), String> {
        let lower = text.to_lowercase();
        self.mapping.ranking = Some(match lower.split_once(':').unwrap_or((&lower, "")) {
            ("slot" | "board", "") => Ranking::Slot,
            ("node", "") => Ranking::Node,
            ("fill" | "core" | "hwthread", "") => Ranking::Fill,
            ("span", "") => Ranking::Span,
            (name, modifier) => match (Level::named(name), modifier) {
                (Some(level), "") => Ranking::Object(level),
                (Some(_), "fill") => Ranking::Fill,
                (Some(_), "span") => Ranking::Span,
                _ => return Err(expected("slot, node, fill, span or an object such as core", text)),
            },
        });
        Ok(())
    }

    /// Reads `OBJECT[:MODIFIER]...` or `ppr:COUNT:OBJECT[:MODIFIER]...`.
    fn take_policy(&mut self, typed: &str, flag: Flag, text: &str) -> Result<(), String> {
        let is_file = |part: &&str| part.get(..5).is_some_and(|key| key.eq_ignore_ascii_case("file="));
        let file = text.split(':').find(is_file).map(|part| &part[5..]);
        let lower = text.split(':').filter(|part| !is_file(part)).collect::<Vec<_>>().join(":").to_lowercase();
        let (list, rest) = match lower.strip_prefix("pe-list=") {
            Some(rest) => rest.split_at(rest.find(':').unwrap_or(rest.len())),
            None => ("", &*lower),
        };
        let mut parts = rest.split([':', ',']);
        let density = if rest.starts_with("ppr:") { parts.nth(1).map(count).transpose()? } else { None };
        let name = parts.next().unwrap_or_default();
        let level = match (name, file) {
            ("rankfile", None) => return Err(expected("rankfile:file=NAME", text)),
            ("rankfile", Some(file)) => {
                self.mapping.rankfile = Some(file.into());
                None
            }
            ("seq", _) => {
                self.mapping.is_sequential = true;
                if let Some(file) = file {
                    self.lists = vec![HostList::new(typed, hosts::entries_in_file(file.as_ref(), false)?, true)];
                }
                None
            }
            (_, Some(_)) => return Err(expected("rankfile or seq before file=", text)),
            ("", _) => None,
            ("rr" | "cpu-list", _) => Some(Level::Thread),
            _ if is_unknown_object(name) => {
                self.ignore(&format!("{typed} {name}"));
                return Ok(());
            }
            _ => Some(Level::named(name).ok_or_else(|| {
                expected("none, hwthread, core, l1cache, l2cache, l3cache, numa, socket or node", name)
            })?),
        };
        if let Some(ranks) = density {
            self.mapping.density = Some((ranks, level.ok_or_else(|| expected("ppr:COUNT:OBJECT", text))?));
        }
        if matches!(flag, Flag::BindTo) {
            self.plan.binding.bind = level;
        } else {
            self.plan.binding.map = level;
            self.mapping.spread = level.filter(|_| name == "node" && density.is_none());
        }
        if !list.is_empty() {
            let list = processors(list)?;
            let is_ordered = parts.clone().any(|modifier| modifier == "ordered");
            self.plan.binding.explicit =
                if is_ordered { list.iter().map(|&one| vec![one]).collect() } else { vec![list] };
        }
        parts.try_for_each(|modifier| self.take_modifier(typed, flag, modifier))
    }

    fn take_modifier(&mut self, typed: &str, flag: Flag, modifier: &str) -> Result<(), String> {
        let is_width = matches!(flag, Flag::BindTo) && modifier.starts_with(|digit: char| digit.is_ascii_digit());
        match (modifier, modifier.strip_prefix("pe=").or(is_width.then_some(modifier))) {
            (_, Some(width)) => self.plan.binding.width = Some(count(width)?),
            ("span", _) => self.mapping.spread = self.plan.binding.map,
            ("oversubscribe", _) => self.mapping.oversubscribes = Some(true),
            ("nooversubscribe", _) => self.mapping.oversubscribes = Some(false),
            ("nolocal", _) => self.mapping.avoids_this_host = true,
            ("hwtcpus", _) => self.mapping.counts_threads = true,
            ("report", _) => self.plan.report_bindings = true,
            _ if NEEDLESS.contains(&modifier) => {}
            _ => self.ignore(&format!("{typed} :{modifier}")),
        }
        Ok(())
    }
}

fn is_unknown_object(name: &str) -> bool {
    let is_suffix = |rest: &str| rest.ends_with("cache") || rest.bytes().all(|byte| byte.is_ascii_digit());
    UNKNOWN_OBJECTS.iter().any(|object| name.strip_prefix(object).is_some_and(is_suffix))
}

fn processors(list: &str) -> Result<Vec<usize>, String> {
    parse_processors(list).ok_or_else(|| expected("processor numbers such as 0,2-3", list))
}
