//! Turns the hosts that were named, and the flags that map and rank, into the plan's slots. Where Hydra and Open MPI
//! read one list differently, the spelling of its flag and the form of its lines say whose it is.

use std::collections::HashMap;
use std::path::PathBuf;

use super::hosts::{self, Entry, Form};
use super::parser::Parser;
use super::{allocation, rankfile};
use crate::layout::{self, Order, Slots};
use crate::placement::{Level, Numbering, Unit};
use crate::program::MAX_RANKS;

/// The hosts that one flag names.
pub struct HostList {
    entries: Vec<Entry>,
    is_file: bool,
    is_open_mpi: bool,
}

/// What the flags say of how ranks go to hosts.
#[derive(Default)]
pub struct Mapping {
    /// Ranks for each object of some kind, from `-ppn` and the like.
    pub density: Option<(usize, Level)>,
    /// Hosts take ranks in turn, one for each of their objects of this kind.
    pub spread: Option<Level>,
    pub ranking: Option<Ranking>,
    /// Each line of the host file is one rank.
    pub is_sequential: bool,
    pub rankfile: Option<PathBuf>,
    pub host_numbers: Option<String>,
    pub counts_threads: bool,
    pub is_physical: bool,
    /// The slots of a host that an Open MPI host file gives no count.
    pub default_slots: Option<usize>,
    /// Whether more ranks than slots were allowed, or forbidden, in so many words.
    pub oversubscribes: Option<bool>,
    pub avoids_this_host: bool,
}

/// The value of `--rank-by`.
#[derive(Clone, Copy, PartialEq)]
pub enum Ranking {
    Slot,
    Node,
    Fill,
    Span,
    Object(Level),
}

impl HostList {
    /// `typed` is the flag, with its dashes.
    pub fn new(typed: &str, entries: Vec<Entry>, is_file: bool) -> Self {
        let has = |form| is_file && entries.iter().any(|entry| entry.form == form);
        let is_open_mpi = match typed.trim_start_matches('-') {
            "H" | "default-hostfile" => true,
            "host" | "hostfile" | "machinefile" => has(Form::Keyword) || typed.starts_with("--") && !has(Form::Colon),
            _ => false,
        };
        Self { entries, is_file, is_open_mpi }
    }
}

impl Parser {
    /// The slots that the flags of one program name.
    pub(super) fn slots_of(&self, mut lists: Vec<HostList>) -> Vec<Slots> {
        let is_open_mpi = lists.iter().all(|list| list.is_open_mpi) && !self.mapping.is_sequential;
        if is_open_mpi && lists.iter().any(|list| !list.is_file) {
            // The list chooses among the file's hosts.
            lists.retain(|list| !list.is_file);
        }
        let are_files = lists.iter().any(|list| list.is_file);
        let entries: Vec<_> = lists.into_iter().flat_map(|list| list.entries).collect();
        let mut slots: Vec<_> = entries.iter().map(|entry| entry.slots.clone()).collect();
        if self.mapping.is_sequential && are_files {
            slots.iter_mut().for_each(|slots| slots.count = 1);
        }
        if !is_open_mpi {
            return slots;
        }
        let mut slots = layout::by_host(&slots);
        if are_files {
            let bare = entries.iter().filter(|entry| entry.form == Form::Bare);
            let bare: std::collections::HashSet<_> = bare.map(|entry| &entry.slots.host).collect();
            self.give_default_slots(slots.iter_mut().filter(|slots| slots.count == 1 && bare.contains(&slots.host)));
        }
        slots
    }

    /// A host has what the batch job gives it, or else a slot for each core. We take it to have as many as this one.
    fn give_default_slots<'a>(&self, uncounted: impl Iterator<Item = &'a mut Slots>) {
        let short = |slots: &Slots| slots.host.as_deref().map(|host| hosts::short_name(host).to_owned());
        let mut allocated = HashMap::<_, usize>::new();
        for node in allocation::find(allocation::variable).ok().flatten().into_iter().flat_map(|found| found.nodes) {
            *allocated.entry(short(&node.slots)).or_default() += node.slots.count;
        }
        let default = self.default_slots();
        uncounted.for_each(|slots| slots.count = allocated.get(&short(slots)).copied().unwrap_or(default));
    }

    fn default_slots(&self) -> usize {
        let level = if self.mapping.counts_threads { Level::Thread } else { Level::Core };
        self.mapping.default_slots.unwrap_or_else(|| level.count(&self.plan.binding))
    }

    /// Settles the slots, and returns the count of a lone program that has none.
    pub(super) fn count_slots(&mut self) -> Result<usize, String> {
        if self.mapping.avoids_this_host {
            for list in self.own_slots.iter_mut().filter(|own| !own.is_empty()).chain([&mut self.plan.slots]) {
                list.retain(|slots| slots.host.is_some());
                if list.is_empty() {
                    return Err("--nolocal leaves no host to run on".into());
                }
            }
        }
        let is_ranked = self.take_places()?;
        let dense = self.mapping.density.filter(|_| !is_ranked);
        let dense = dense.map(|(ranks, level)| ranks * level.count(&self.plan.binding));
        for list in self.own_slots.iter_mut().chain([&mut self.plan.slots]) {
            if let Some(count) = dense {
                *list = layout::by_host(list);
                list.iter_mut().for_each(|slots| slots.count = count);
            }
            if self.forks {
                list.iter_mut().for_each(|slots| slots.host = None);
            }
        }
        Ok(self.plan.slots.iter().map(|slots| slots.count).sum::<usize>().max(dense.unwrap_or(1)))
    }

    /// Puts a list of each rank's place in the stead of all other slots, and says whether there is one.
    fn take_places(&mut self) -> Result<bool, String> {
        if self.mapping.rankfile.is_none() && self.mapping.host_numbers.is_none() {
            return Ok(false);
        }
        let mut hosts = layout::by_host(&[self.plan.slots.clone(), self.own_slots.concat()].concat());
        if hosts.is_empty() {
            hosts.push(Slots { host: None, count: 1 });
        }
        let unit = match self.mapping {
            Mapping { is_physical: true, .. } => Unit::Physical,
            Mapping { counts_threads: true, .. } => Unit::Thread,
            _ => Unit::Core,
        };
        let places = match (&self.mapping.rankfile, self.mapping.host_numbers.as_deref().unwrap_or_default()) {
            (Some(file), _) => rankfile::read(file, &hosts, unit).map_err(|why| format!("--rankfile: {why}"))?,
            (None, list) => rankfile::of_host_numbers(list, &hosts).map_err(|why| format!("-rankmap: {why}"))?,
        };
        (self.plan.slots, self.plan.pins) = places.into_iter().unzip();
        self.own_slots.iter_mut().for_each(Vec::clear);
        // Its hosts may be a batch job's, under other names.
        self.take_allocation().map(|()| true)
    }

    /// Puts the slots in the order of the ranks, once each program has its count.
    pub(super) fn order_slots(&mut self) -> Result<(), String> {
        let counts: Vec<_> = self.plan.programs.iter().map(|program| program.count).collect();
        let size: usize = counts.iter().sum();
        if let Some(file) = self.mapping.rankfile.as_ref().filter(|_| size > self.plan.pins.len()) {
            return Err(format!("--rankfile: {} has no line for rank {}", file.display(), self.plan.pins.len()));
        }
        self.number_within_hosts();
        if self.plan.pins.is_empty() && size <= MAX_RANKS {
            let mut shared = size;
            for (index, &count) in counts.iter().enumerate() {
                if !self.own_slots[index].is_empty() {
                    self.own_slots[index] = self.arranged(&self.own_slots[index], count)?;
                    shared -= count;
                }
            }
            self.plan.slots = self.arranged(&self.plan.slots, shared)?;
        }
        if self.own_slots.iter().any(|own| !own.is_empty()) {
            self.plan.slots = layout::of_programs(&self.plan.slots, self.own_slots.iter().zip(counts))?;
        }
        layout::tally(&self.plan.slots, 0, size).map(drop)
    }

    fn arranged(&self, slots: &[Slots], size: usize) -> Result<Vec<Slots>, String> {
        let (Mapping { spread, ranking, oversubscribes, .. }, binding) = (&self.mapping, &self.plan.binding);
        let total: usize = slots.iter().map(|slots| slots.count).sum();
        if *oversubscribes == Some(false) {
            let room = if slots.is_empty() { self.default_slots() } else { total };
            if size > room {
                return Err(format!("{size} ranks need more than the {room} slots, which --nooversubscribe forbids"));
            }
        }
        let in_turn = |level: Level| Order::InTurn(level.count(binding));
        let is_shared_out = *oversubscribes == Some(true) && size > total && !self.mapping.is_sequential;
        if slots.is_empty() || spread.is_none() && ranking.is_none() && !is_shared_out {
            return Ok(slots.into());
        }
        let mapped = spread.map_or(Order::InBlocks, in_turn);
        let ranked = match ranking {
            None | Some(Ranking::Object(_)) => mapped,
            Some(Ranking::Slot | Ranking::Fill) => Order::InBlocks,
            Some(Ranking::Node) => Order::InTurn(1),
            Some(Ranking::Span) => in_turn(binding.map.unwrap_or(Level::Core)),
        };
        Ok(layout::arrange(slots, size, mapped, ranked))
    }

    fn number_within_hosts(&mut self) {
        let map = self.plan.binding.map;
        self.plan.binding.numbering = match (self.mapping.ranking, self.mapping.density) {
            (Some(Ranking::Object(level)), _) if Some(level) != map => {
                self.ignore("--rank-by an object other than that of --map-by");
                Numbering::InTurn
            }
            (Some(Ranking::Object(_) | Ranking::Span), _) => Numbering::InTurn,
            (_, Some((ranks, level))) if Some(level) == map => Numbering::Each(ranks),
            (Some(Ranking::Fill), _) => Numbering::Filled,
            _ => Numbering::InTurn,
        };
    }
}
