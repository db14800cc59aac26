//! The values of the flags that map and bind ranks.

use super::flags::Flag;
use super::parser::Parser;
use super::values::{count, expected};
use crate::placement::{Level, parse_processors};

impl Parser {
    pub(super) fn take_binding(&mut self, typed: &str, flag: Flag, text: &str) -> Result<(), String> {
        let text = &*text.to_lowercase();
        match (flag, text.strip_prefix("user:")) {
            (Flag::Width, _) => self.plan.binding.width = Some(count(text)?),
            (Flag::Processors, _) => self.plan.binding.within = Some(processors(text)?),
            (_, Some(sets)) => {
                self.plan.binding.explicit = sets.split(',').map(processors).collect::<Result<_, _>>()?
            }
            _ => self.take_policy(typed, flag, text)?,
        }
        Ok(())
    }

    /// Reads `OBJECT[:MODIFIER]...` or `ppr:COUNT:OBJECT[:MODIFIER]...`.
    fn take_policy(&mut self, typed: &str, flag: Flag, text: &str) -> Result<(), String> {
        let mut parts = text.split([':', ',']);
        let density = if text.starts_with("ppr:") { parts.nth(1).map(count).transpose()? } else { None };
        let level = match parts.next().unwrap_or_default() {
            "" => None,
            "rr" | "cpu-list" => Some(Level::Thread),
            name @ ("seq" | "dist" | "rankfile" | "gpu") => {
                self.ignore(&format!("{typed} {name}"));
                return Ok(());
            }
            name => Some(Level::named(name).ok_or_else(|| {
                expected("none, hwthread, core, l1cache, l2cache, l3cache, numa, socket or node", name)
            })?),
        };
        if let Some(ranks) = density {
            self.density = Some((ranks, level.ok_or_else(|| expected("ppr:COUNT:OBJECT", text))?));
        }
        match flag {
            Flag::BindTo => self.plan.binding.bind = level,
            _ => self.plan.binding.map = level,
        }
        for modifier in parts {
            let is_width = matches!(flag, Flag::BindTo) && modifier.starts_with(|digit: char| digit.is_ascii_digit());
            match modifier.strip_prefix("pe=").or(is_width.then_some(modifier)) {
                Some(width) => self.plan.binding.width = Some(count(width)?),
                None if ["oversubscribe", "overload-allowed", "if-supported", "span", "ordered"]
                    .contains(&modifier) => {}
                None => self.ignore(&format!("{typed} :{modifier}")),
            }
        }
        Ok(())
    }
}

fn processors(list: &str) -> Result<Vec<usize>, String> {
    parse_processors(list).ok_or_else(|| expected("processor numbers such as 0,2-3", list))
}
