//! Adds up the ranks' totals, and lays them out as two tables.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ferrule_protocol::ProcessName;
use ferrule_protocol::observe::Total;

use super::ranks::Ranks;
use super::wording::counted;
use crate::pmi::Member;
use crate::pmi::server::Server;
use crate::termination::name;

const BUSIEST_PAIRS: usize = 10;

#[derive(Default)]
pub struct Profile {
    elapsed: BTreeMap<Member, u64>,
    functions: BTreeMap<String, BTreeMap<Member, Total>>,
    pairs: BTreeMap<(Member, ProcessName), Total>,
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 * 1e-9
}

impl Profile {
    pub fn add(
        &mut self,
        from: Member,
        elapsed: u64,
        functions: &[(u16, Total)],
        receivers: &[(ProcessName, Total)],
        ranks: &Ranks,
    ) {
        *self.elapsed.entry(from).or_default() += elapsed;
        for &(function, more) in functions {
            *self.functions.entry(ranks.function(from, function).into()).or_default().entry(from).or_default() += more;
        }
        for &(receiver, more) in receivers {
            *self.pairs.entry((from, receiver)).or_default() += more;
        }
    }

    /// No lines if no rank was profiled.
    pub fn describe(&self, ended_well: bool, ranks: &Ranks, server: &Server) -> Vec<String> {
        if self.elapsed.is_empty() {
            return Vec::new();
        }
        let sum_up = |(function, by_rank): (_, &BTreeMap<_, Total>)| {
            let mut sum = Total::default();
            by_rank.values().for_each(|total| sum += *total);
            (function, sum, by_rank.values().map(|total| total.time).max().unwrap_or(0))
        };
        let mut rows: Vec<(&String, _, _)> = self.functions.iter().map(sum_up).collect();
        rows.sort_by_key(|(_, sum, _)| Reverse(sum.time));
        let (elapsed, inside) = (self.elapsed.values().sum::<u64>(), rows.iter().map(|(_, sum, _)| sum.time).sum());
        let percent = |time: u64| 100.0 * time as f64 / elapsed.max(1) as f64;
        let mut lines = vec![format!(
            "profile of {}{}: {:.6} s in all, of which {:.6} s ({:.1}%) in MPI",
            counted(self.elapsed.len() as u64, "rank"),
            if ended_well { "" } else { ", up to the job's failure" },
            seconds(elapsed),
            seconds(inside),
            percent(inside),
        )];
        let heading = ["function", "calls", "seconds", "%", "slowest rank", "bytes sent", "bytes received"];
        let row = |(function, sum, most): &(&String, Total, u64)| {
            let [time, most] = [sum.time, *most].map(|time| format!("{:.6}", seconds(time)));
            let [calls, sent, received] = [sum.count, sum.sent, sum.received].map(|number| number.to_string());
            [function.to_string(), calls, time, format!("{:.1}", percent(sum.time)), most, sent, received]
        };
        lines.extend(table(heading, rows.iter().map(row)));
        lines.extend(self.busiest_pairs(ranks, server));
        lines
    }

    fn busiest_pairs(&self, ranks: &Ranks, server: &Server) -> Vec<String> {
        let mut pairs: Vec<_> = self.pairs.iter().collect();
        pairs.sort_by_key(|(_, total)| Reverse((total.sent, total.count)));
        let row = |&(&(sender, receiver), total): &(&(Member, ProcessName), &Total)| {
            let of_another_launcher = || format!("rank {} of job {:016x}", receiver.rank, receiver.job);
            let receiver = ranks.member(receiver).map_or_else(of_another_launcher, |member| name(server, member));
            [format!("{} -> {receiver}", name(server, sender)), total.count.to_string(), total.sent.to_string()]
        };
        let rows = pairs.iter().take(BUSIEST_PAIRS).map(row);
        if pairs.is_empty() { Vec::new() } else { table(["busiest pairs", "messages", "bytes"], rows) }
    }
}

/// The first column is set to the left, and the others to the right.
fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = std::iter::once(heading.map(String::from)).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}"));
        format!("  {:<width$}{}", row[0], cells.collect::<String>(), width = widths[0])
    };
    rows.iter().map(line).collect()
}
