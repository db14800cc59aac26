//! The emulated NICs and the faults to inject, from `MX_EMULATOR_` variables.

use std::str::FromStr;

pub(crate) struct Nic {
    /// As `MX_LINE_SPEED` gives it.
    pub(crate) speed: u32,
    /// The low three bytes of its mapper's MAC.
    pub(crate) mapper: u32,
}

pub(crate) struct Config {
    pub(crate) nics: Vec<Nic>,
    /// Seeds the shuffling and delaying of completions.
    pub(crate) reorder: Option<u64>,
    /// How many of each endpoint's first attempts to connect get no answer.
    pub(crate) lost_connects: u64,
    /// Which of each endpoint's sends fails, counting from 1.
    pub(crate) failing_send: Option<u64>,
}

fn read<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, String> {
    let variable = format!("MX_EMULATOR_{name}");
    let Some(text) = std::env::var_os(&variable) else { return Ok(None) };
    text.to_str().and_then(parse).map(Some).ok_or_else(|| format!("{variable} is {text:?}, but must be {expected}"))
}

fn number<T: FromStr>(name: &str) -> Result<Option<T>, String> {
    read(name, "a number", |text| text.parse().ok())
}

fn nic(text: &str) -> Option<Nic> {
    let (speed, mapper) = text.split_once(':')?;
    let speed = ["2G", "10G"].iter().position(|known| *known == speed)? as u32;
    Some(Nic { speed, mapper: u32::from_str_radix(mapper, 16).ok().filter(|_| mapper.len() == 6)? })
}

impl Config {
    pub(crate) fn load() -> Result<Self, String> {
        let nics =
            read("NICS", "a list like 10G:00aa01,2G:00aa02", |list| list.split_terminator(',').map(nic).collect())?;
        Ok(Self {
            nics: nics.unwrap_or_else(|| vec![Nic { speed: 1, mapper: 1 }]),
            reorder: number("REORDER")?,
            lost_connects: number("LOST_CONNECTS")?.unwrap_or(0),
            failing_send: number("FAILING_SEND")?,
        })
    }
}
