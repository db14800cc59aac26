//! The processors that a rankfile gives one rank. Its numbers are logical: they count the objects that the job may use,
//! package by package, so only the rank's host can say which processors they are.

use serde::{Deserialize, Serialize};

use super::{Level, group, parse_processors};

/// What the numbers of a rankfile count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Unit {
    #[default]
    Core,
    Thread,
    /// The system's own numbers of processors, each standing for its core.
    Physical,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    unit: Unit,
    spans: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Span {
    /// If there are any, `numbers` count within each.
    packages: Option<Vec<usize>>,
    /// `None` is all.
    numbers: Option<Vec<usize>>,
}

impl Pin {
    /// Reads `1-2`, `0:0,1`, `1:*` or `0:0;1:2-3`, where a number before a colon is a package.
    pub fn parse(list: &str, unit: Unit) -> Option<Self> {
        let mut spans = Vec::new();
        for part in list.split(';') {
            let mut packages = None;
            for mut item in part.split(',') {
                if let Some((before, after)) = item.split_once(':') {
                    (packages, item) = (Some(parse_processors(before.trim_start_matches(['s', 'S']))?), after);
                }
                let numbers = if item == "*" { None } else { Some(parse_processors(item)?) };
                spans.push(Span { packages: packages.clone(), numbers });
            }
        }
        Some(Self { unit, spans })
    }

    /// `packages` holds the processors of each core of each package.
    pub(super) fn processors(&self, packages: &[Vec<Vec<usize>>]) -> Result<Vec<usize>, String> {
        let mut found = Vec::new();
        for Span { packages: chosen, numbers } in &self.spans {
            let package = |&number: &usize| nth(packages, number, "socket").cloned();
            let scopes = match chosen {
                Some(chosen) => chosen.iter().map(package).collect::<Result<_, _>>()?,
                None => vec![packages.concat()],
            };
            for cores in scopes {
                let Some(numbers) = numbers else {
                    found.extend(cores.concat());
                    continue;
                };
                for &number in numbers {
                    match self.unit {
                        Unit::Core => found.extend(nth(&cores, number, "core")?),
                        Unit::Thread => found.push(*nth(&cores.concat(), number, "hardware thread")?),
                        Unit::Physical => found.extend(
                            (cores.iter().find(|core| core.contains(&number)))
                                .ok_or_else(|| format!("processor {number} is not one that we may use"))?,
                        ),
                    }
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        Ok(found)
    }
}

/// Sorts processors into cores, and those into packages.
pub(super) fn packages(cpus: &[usize], object_of: impl Fn(Level, usize) -> Option<String>) -> Vec<Vec<Vec<usize>>> {
    group(&group(cpus, |cpu| object_of(Level::Core, cpu)), |core| object_of(Level::Package, core[0]))
}

fn nth<'a, T>(objects: &'a [T], number: usize, kind: &str) -> Result<&'a T, String> {
    let last = objects.len().saturating_sub(1);
    objects.get(number).ok_or_else(|| format!("there is no {kind} {number}; we may use 0 to {last}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The system numbers the two packages' cores in turn, and processors `n` and `n + 4` share a core.
    fn processors(list: &str, unit: Unit) -> Result<Vec<usize>, String> {
        let object_of = |level, cpu: usize| Some((cpu % if level == Level::Core { 4 } else { 2 }).to_string());
        Pin::parse(list, unit).unwrap().processors(&packages(&[0, 1, 2, 3, 4, 5, 6, 7], object_of))
    }

    #[test]
    fn numbers_count_package_by_package() {
        for (list, unit, expected) in [
            ("1", Unit::Core, &[2, 6][..]),
            ("1-2", Unit::Core, &[1, 2, 5, 6]),
            ("1:0,1", Unit::Core, &[1, 3, 5, 7]),
            ("0:*", Unit::Core, &[0, 2, 4, 6]),
            ("0:1,1:1", Unit::Core, &[2, 3, 6, 7]),
            ("1:1;0", Unit::Core, &[0, 3, 4, 7]),
            ("1,2", Unit::Thread, &[2, 4]),
            ("5", Unit::Physical, &[1, 5]),
        ] {
            assert_eq!(processors(list, unit).unwrap(), expected, "{list}");
        }
    }

    #[test]
    fn an_object_that_the_host_lacks_is_named() {
        assert_eq!(processors("1:2", Unit::Core).unwrap_err(), "there is no core 2; we may use 0 to 1");
        assert_eq!(processors("2:0", Unit::Core).unwrap_err(), "there is no socket 2; we may use 0 to 1");
        for bad in ["", "a", "1:", "0:1:0", "2-1"] {
            assert_eq!(Pin::parse(bad, Unit::Core), None, "{bad}");
        }
    }
}
