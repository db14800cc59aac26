//! What PMI-1 offers for dynamic processes: starting a job, and a directory of service names.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use crate::{Error, Pmi, Result};

/// Where a spawned job finds the port of its parents.
const PARENT_KEY: &str = "PARENT_ROOT_PORT_NAME";

/// One program of a job to spawn.
pub struct Program {
    pub command: OsString,
    pub arguments: Vec<OsString>,
    pub count: usize,
    /// For the launcher, such as `wdir`.
    pub hints: Vec<(&'static str, OsString)>,
}

impl Program {
    fn fields(&self) -> Vec<(String, OsString)> {
        let number = |key: &str, value: usize| (key.to_owned(), value.to_string().into());
        let mut fields = vec![number("nprocs", self.count), ("execname".into(), self.command.clone())];
        fields.extend((1..).zip(&self.arguments).map(|(index, word)| (format!("arg{index}"), word.clone())));
        fields.extend([number("argcnt", self.arguments.len()), number("info_num", self.hints.len())]);
        for (index, (key, value)) in self.hints.iter().enumerate() {
            fields.extend([(format!("info_key_{index}"), key.into()), (format!("info_val_{index}"), value.clone())]);
        }
        fields
    }
}

impl Pmi {
    /// Returns once the launcher has started the programs as one job, whose [`Pmi::parent_port`] is `port`.
    pub fn spawn(&self, programs: &[Program], port: &str) -> Result<()> {
        let (mut request, total) = (Vec::new(), programs.len());
        for (number, program) in (1..).zip(programs) {
            request.extend(format!("mcmd=spawn\ntotspawns={total}\nspawnssofar={number}\n").bytes());
            request.extend(format!("preput_num=1\npreput_key_0={PARENT_KEY}\npreput_val_0={port}\n").bytes());
            for (key, value) in program.fields() {
                if value.as_bytes().contains(&b'\n') {
                    return Err(Error(format!("{value:?} holds a line break, which a launcher cannot be sent")));
                }
                request.extend([key.as_bytes(), b"=", value.as_bytes(), b"\n"].concat());
            }
            request.extend(b"endcmd\n");
        }
        let reply = self.exchange(&request)?;
        let cause = || Error(reply.get("msg").map_or("the launcher refused".into(), |words| words.replace('_', " ")));
        reply.succeeded().then_some(()).ok_or_else(cause)
    }

    pub fn parent_port(&self) -> Result<String> {
        self.get(PARENT_KEY)?.ok_or_else(|| Error("this job was spawned, but the launcher knows no parent".into()))
    }

    /// Says whether the name was free.
    pub(crate) fn publish_name(&self, service: &str, port: &str) -> Result<bool> {
        Ok(self.request(&format!("cmd=publish_name service={} port={}", escape(service), escape(port)))?.succeeded())
    }

    /// Says whether the name was published.
    pub(crate) fn unpublish_name(&self, service: &str) -> Result<bool> {
        Ok(self.request(&format!("cmd=unpublish_name service={}", escape(service)))?.succeeded())
    }

    pub(crate) fn lookup_name(&self, service: &str) -> Result<Option<String>> {
        let reply = self.request(&format!("cmd=lookup_name service={}", escape(service)))?;
        Ok(reply.get("port").filter(|_| reply.succeeded()).map(unescape))
    }
}

/// Makes any text one word that PMI can carry: a character with a meaning there becomes its number between two `%`.
fn escape(text: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_graphic() && !"%=;".contains(letter);
    text.chars().map(|letter| if is_plain(letter) { letter.into() } else { format!("%{:x}%", letter as u32) }).collect()
}

fn unescape(word: &str) -> String {
    let letter = |code| u32::from_str_radix(code, 16).ok().and_then(char::from_u32).map(String::from);
    let pieces = word.split('%').zip([false, true].into_iter().cycle());
    pieces.map(|(piece, is_code)| letter(piece).filter(|_| is_code).unwrap_or_else(|| piece.into())).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_text_becomes_one_word_and_comes_back() {
        for text in ["plain", "a b=c;d\n", "100%", "%20%", "größe"] {
            let word = super::escape(text);
            assert!(!word.contains([' ', '=', ';', '\n']), "{word}");
            assert_eq!(super::unescape(&word), text);
        }
    }
}
