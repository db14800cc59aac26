//! Gathers a spawn request: for each program a block of `key=value` lines between `mcmd=spawn` and `endcmd`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::wire::{number, split_field};
use crate::program::{MAX_RANKS, Program};

#[derive(Debug, Default, PartialEq)]
pub struct Spawn {
    pub programs: Vec<Program>,
    /// Keys that the new job finds in its store.
    pub preput: Vec<(Vec<u8>, Vec<u8>)>,
}

#[derive(Default)]
pub struct Draft {
    spawn: Spawn,
    block: Option<Block>,
}

#[derive(Default)]
struct Block(BTreeMap<Vec<u8>, Vec<u8>>);

impl Draft {
    pub fn wants(&self, line: &[u8]) -> bool {
        self.block.is_some() || line.trim_ascii() == b"mcmd=spawn"
    }

    /// Takes a line that it [`wants`](Self::wants), and returns the request after its last block.
    pub fn take(&mut self, line: &[u8]) -> Result<Option<Spawn>, String> {
        if let Some(block) = self.block.take_if(|_| line.trim_ascii() == b"endcmd") {
            self.spawn.programs.push(block.program()?);
            self.spawn.preput.extend(block.pairs("preput")?.iter().map(|(key, value)| (key.to_vec(), value.to_vec())));
            let last = block.count("spawnssofar")? >= block.count("totspawns")?;
            return Ok(last.then(|| std::mem::take(&mut self.spawn)));
        }
        if let Some((key, value)) = split_field(line) {
            self.block.get_or_insert_default().0.insert(key.trim_ascii().into(), value.into());
        }
        Ok(None)
    }
}

type Pair<'a> = (&'a [u8], &'a [u8]);

impl Block {
    fn get(&self, key: &str) -> Result<&[u8], String> {
        self.0.get(key.as_bytes()).map(Vec::as_slice).ok_or_else(|| format!("the spawn request has no {key}"))
    }

    fn count(&self, key: &str) -> Result<usize, String> {
        self.get(key).map_or(Ok(0), number)
    }

    fn pairs(&self, kind: &str) -> Result<Vec<Pair<'_>>, String> {
        let pair = |index| Ok((self.get(&format!("{kind}_key_{index}"))?, self.get(&format!("{kind}_val_{index}"))?));
        (0..self.count(&format!("{kind}_num"))?).map(pair).collect()
    }

    fn program(&self) -> Result<Program, String> {
        let text = |bytes| OsString::from(OsStr::from_bytes(bytes));
        let count = number(self.get("nprocs")?)?;
        if count > MAX_RANKS {
            return Err(format!("it asks for more than {MAX_RANKS} processes"));
        }
        let mut program = Program { count, words: vec![text(self.get("execname")?)], ..Program::default() };
        for index in 1..=self.count("argcnt")? {
            program.words.push(text(self.get(&format!("arg{index}"))?));
        }
        for (key, value) in self.pairs("info")? {
            match key {
                b"wdir" => program.directory = Some(text(value).into()),
                b"path" => program.search = Some(text(value)),
                _ => {}
            }
        }
        Ok(program)
    }
}
