//! Named run-time settings. Each is declared once with [`tunable!`](crate::tunable!), beside its use; the environment,
//! `mpiexec --mca`, `ferrule info`, MPI_T and the manual all read this registry.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};

#[doc(hidden)]
pub use linkme;

#[doc(hidden)]
#[linkme::distributed_slice]
pub static REGISTRY: [&'static Tunable];

const PREFIX: &str = "FERRULE_";

/// The `FERRULE_` variables that are not tunables.
const OTHER_VARIABLES: [&str; 4] = ["CC", "CXX", "FC", "LOG"];

/// Declares and registers a tunable: `tunable!(LIMIT, "btl_sm_eager_limit", Kind::Bytes { .. }, "Help.");`.
/// With `live` before `LIMIT`, one process alone may change it through MPI_T while MPI runs.
///
/// The launcher compiles a copy of each declaration, in place of linking its crate. So a declaration stands at the top
/// level of a module, and names only `Kind` and full paths in `ferrule_sys` and `ferrule_protocol`.
#[macro_export]
macro_rules! tunable {
    (live $item:ident, $($rest:tt)+) => {
        $crate::tunable!(@declare true, $item, $($rest)+);
    };
    ($visibility:vis $item:ident, $($rest:tt)+) => {
        $crate::tunable!(@declare false, $visibility $item, $($rest)+);
    };
    (@declare $live:literal, $visibility:vis $item:ident, $name:literal, $kind:expr, $help:literal) => {
        #[doc = $help]
        $visibility static $item: $crate::tunable::Tunable = $crate::tunable::Tunable::new($name, $kind, $help, $live);
        const _: () = {
            #[$crate::tunable::linkme::distributed_slice($crate::tunable::REGISTRY)]
            #[linkme(crate = $crate::tunable::linkme)]
            static ENTRY: &'static $crate::tunable::Tunable = &$item;
        };
    };
}

/// A tunable's type, default and legal values.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Flag {
        default: bool,
    },
    Number {
        default: u64,
        min: u64,
        max: u64,
    },
    /// A number that may end in `k`, `m` or `g` (powers of 1,024).
    Bytes {
        default: u64,
        min: u64,
        max: u64,
    },
    /// One of a few words; the first is the default.
    Choice(&'static [&'static str]),
    /// Free text. `check` says what is wrong with a value.
    Text {
        default: &'static str,
        check: fn(&str) -> Result<(), String>,
    },
}

#[derive(Debug, thiserror::Error)]
#[error("tunable {name} is \"{value}\", but {reason}")]
pub struct BadValue {
    name: &'static str,
    value: String,
    reason: String,
}

#[derive(Debug)]
pub struct Tunable {
    pub name: &'static str,
    pub kind: Kind,
    pub help: &'static str,
    /// Whether it may change while MPI runs: it is read at each use, and processes need not agree on it.
    pub live: bool,
    number: AtomicU64,
    text: RwLock<Option<String>>,
}

impl Tunable {
    #[doc(hidden)]
    pub const fn new(name: &'static str, kind: Kind, help: &'static str, live: bool) -> Self {
        Self { name, kind, help, live, number: AtomicU64::new(kind.default_number()), text: RwLock::new(None) }
    }

    /// The value of a number or a size, or the position of a choice.
    #[inline]
    pub fn get(&self) -> u64 {
        self.number.load(Relaxed)
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.get() != 0
    }

    /// The current value, as a user would type it.
    pub fn text(&self) -> String {
        let text = self.text.read().unwrap_or_else(PoisonError::into_inner);
        text.clone().unwrap_or_else(|| self.kind.show(self.get()))
    }

    pub fn default_text(&self) -> String {
        self.kind.show(self.kind.default_number())
    }

    /// The environment variable that sets this tunable.
    pub fn variable(&self) -> String {
        variable_for(self.name)
    }

    pub fn set(&self, value: &str) -> Result<(), BadValue> {
        let value = value.trim();
        let number = self.kind.parse(value).map_err(|reason| self.refuse(value, reason))?;
        self.number.store(number, Relaxed);
        if matches!(self.kind, Kind::Text { .. }) {
            *self.text.write().unwrap_or_else(PoisonError::into_inner) = Some(value.to_owned());
        }
        Ok(())
    }

    fn refuse(&self, value: &str, reason: String) -> BadValue {
        BadValue { name: self.name, value: value.to_owned(), reason }
    }
}

const UNITS: [(char, u32); 3] = [('g', 30), ('m', 20), ('k', 10)];

impl Kind {
    /// What a value must be, to follow "must be" or to fill a column of the manual.
    pub fn describe(&self) -> String {
        match *self {
            Kind::Flag { .. } => "true or false".into(),
            Kind::Number { min, max, .. } => format!("a number from {min} to {max}"),
            Kind::Bytes { min, max, .. } => format!("a size from {} to {}", self.show(min), self.show(max)),
            Kind::Choice(words) => format!("one of {}", words.join(", ")),
            Kind::Text { .. } => "text".into(),
        }
    }

    const fn default_number(&self) -> u64 {
        match *self {
            Kind::Flag { default } => default as u64,
            Kind::Number { default, .. } | Kind::Bytes { default, .. } => default,
            Kind::Choice(_) | Kind::Text { .. } => 0,
        }
    }

    fn show(&self, number: u64) -> String {
        match *self {
            Kind::Flag { .. } => (number != 0).to_string(),
            Kind::Number { .. } => number.to_string(),
            Kind::Bytes { .. } => UNITS
                .iter()
                .find(|(_, shift)| number != 0 && number.trailing_zeros() >= *shift)
                .map_or_else(|| number.to_string(), |(unit, shift)| format!("{}{unit}", number >> shift)),
            Kind::Choice(words) => words[number as usize].into(),
            Kind::Text { default, .. } => default.into(),
        }
    }

    fn parse(&self, value: &str) -> Result<u64, String> {
        let word = value.to_ascii_lowercase();
        let number = match *self {
            Kind::Flag { .. } => match word.as_str() {
                "1" | "true" | "yes" | "on" => Some(1),
                "0" | "false" | "no" | "off" => Some(0),
                _ => None,
            },
            Kind::Number { min, max, .. } => word.parse().ok().filter(|n| (min..=max).contains(n)),
            Kind::Bytes { min, max, .. } => parse_bytes(&word).filter(|n| (min..=max).contains(n)),
            Kind::Choice(words) => words.iter().position(|choice| *choice == word).map(|index| index as u64),
            Kind::Text { check, .. } => return check(value).map(|()| 0),
        };
        number.ok_or_else(|| format!("must be {}", self.describe()))
    }
}

fn parse_bytes(word: &str) -> Option<u64> {
    let word = word.strip_suffix("ib").or(word.strip_suffix('b')).unwrap_or(word);
    let scaled = UNITS.iter().find_map(|&(unit, shift)| Some((word.strip_suffix(unit)?, shift)));
    let (digits, shift) = scaled.unwrap_or((word, 0));
    digits.trim_end().parse::<u64>().ok()?.checked_mul(1 << shift)
}

/// Every tunable that this program has registered, sorted by name.
pub fn all() -> Vec<&'static Tunable> {
    let mut tunables = REGISTRY.to_vec();
    tunables.sort_by_key(|tunable| tunable.name);
    tunables
}

pub fn find(name: &str) -> Option<&'static Tunable> {
    REGISTRY.iter().copied().find(|tunable| tunable.name.eq_ignore_ascii_case(name))
}

pub fn variable_for(name: &str) -> String {
    format!("{PREFIX}{}", name.to_ascii_uppercase())
}

/// The warning for a name that is not a tunable. It is no error, since users' scripts carry other MPIs' settings.
pub fn unknown_name_warning(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    let distances = REGISTRY.iter().map(|tunable| (strsim::levenshtein(&name, tunable.name), tunable.name));
    match distances.min().filter(|(distance, _)| *distance <= name.len() / 4) {
        Some((_, nearest)) => format!("ignoring unknown tunable {name}; did you mean {nearest}?"),
        None => format!("ignoring unknown tunable {name}; `ferrule info` lists them"),
    }
}

/// Sets each tunable from its `FERRULE_` variable, and returns a warning for each variable that names none.
pub fn load_environment() -> Result<Vec<String>, BadValue> {
    let mut warnings = Vec::new();
    for (variable, value) in std::env::vars_os() {
        let Some(name) = variable.to_str().and_then(|variable| variable.strip_prefix(PREFIX)) else { continue };
        match find(name) {
            Some(tunable) => tunable.set(&value.to_string_lossy())?,
            None if OTHER_VARIABLES.contains(&name) => {}
            None => warnings.push(unknown_name_warning(name)),
        }
    }
    Ok(warnings)
}

#[cfg(test)]
mod tests {
    use super::*;

    tunable!(LIMIT, "test_limit", Kind::Bytes { default: 4096, min: 1, max: 1 << 30 }, "A size.");
    tunable!(STYLE, "test_style", Kind::Choice(&["auto", "plain"]), "A choice.");

    #[test]
    fn sizes_take_units_and_a_bad_one_changes_nothing() {
        assert_eq!(LIMIT.default_text(), "4k");
        for (text, bytes) in [("17", 17), ("2K", 2048), (" 3 MiB ", 3 << 20), ("1gb", 1 << 30)] {
            LIMIT.set(text).unwrap();
            assert_eq!(LIMIT.get(), bytes);
        }
        for text in ["", "0", "-1", "2g", "k", "1.5m", "99999999999999g"] {
            let expected = format!("tunable test_limit is \"{text}\", but must be a size from 1 to 1g");
            assert_eq!(LIMIT.set(text).unwrap_err().to_string(), expected);
        }
        assert_eq!(LIMIT.get(), 1 << 30);
    }

    #[test]
    fn a_declaration_is_found_by_name_and_suggested_for_a_typo() {
        find("TEST_STYLE").unwrap().set("Plain").unwrap();
        assert_eq!((STYLE.get(), STYLE.text()), (1, "plain".into()));
        assert!(unknown_name_warning("test_stile").ends_with("did you mean test_style?"));
    }
}
