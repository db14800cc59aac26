//! Splits a config file into the words of a command line. Each line is one program, quoted as in a shell; `#` starts a
//! comment, and a final `\` outside a comment continues the line.

use std::ffi::OsString;
use std::path::Path;

use super::files;
use super::flags::{self, Flag};

pub fn words(file: &Path) -> Result<Vec<OsString>, String> {
    let mut words = Vec::new();
    for (line, number) in logical_lines(&files::read(file)?) {
        let split = line.and_then(|line| shlex::split(&line).ok_or("a quote is not closed"));
        let split = split.map_err(|why| format!("{}, line {number}: {why}", file.display()))?;
        if !split.is_empty() && !words.is_empty() {
            words.push(":".into());
        }
        words.extend(split.into_iter().map(OsString::from));
    }
    if words.is_empty() { Err(format!("{} names no program", file.display())) } else { Ok(words) }
}

/// The lines without their comments and with continued ones joined, each with the number of its last part.
fn logical_lines(text: &str) -> Vec<(Result<String, &'static str>, usize)> {
    let (mut lines, mut line, mut follows_comment) = (Vec::new(), Line::default(), false);
    for (part, number) in text.lines().chain([""]).zip(1..) {
        if line.quote.is_none() && part.trim_start().starts_with('#') {
            follows_comment = true;
            continue;
        }
        // A comment may stand between the parts of a line, or in place of its last part.
        if std::mem::take(&mut follows_comment) && starts_with_count(part) {
            lines.push((Ok(std::mem::take(&mut line).text), number - 1));
        }
        if line.quote.is_none() && line.is_in_word && part.starts_with('-') {
            let why = "the final \\ joins a word to the next line's flag; put a blank before it, or quote the word";
            lines.push((Err(why), number - 1));
        }
        if !line.add(part) {
            let text = std::mem::take(&mut line).text;
            let is_text = !text.contains(char::REPLACEMENT_CHARACTER);
            lines.push((is_text.then_some(text).ok_or("it is not UTF-8 text; save the file as that"), number));
        }
    }
    lines
}

fn starts_with_count(line: &str) -> bool {
    let first = line.split_whitespace().next().filter(|word| word.starts_with('-'));
    first.is_some_and(|word| matches!(flags::look_up(word.as_ref()), Ok((_, Flag::Count, _))))
}

#[derive(Default)]
struct Line {
    text: String,
    quote: Option<char>,
    is_in_word: bool,
}

impl Line {
    /// Adds a line of the file up to its comment, and says whether the next continues it.
    fn add(&mut self, part: &str) -> bool {
        let mut letters = part.chars();
        while let Some(letter) = letters.next() {
            let rest = letters.as_str();
            let is_last = || rest.trim_start().is_empty();
            let precedes_comment = || rest.starts_with(char::is_whitespace) && rest.trim_start().starts_with('#');
            match (self.quote, letter) {
                (None, '#') if !self.is_in_word => break,
                (_, '\\') if is_last() => return true,
                (None, '\\') if !self.is_in_word && precedes_comment() => return true,
                (None | Some('"'), '\\') => self.text.extend([letter].into_iter().chain(letters.next())),
                (None, _) if letter.is_whitespace() => self.text.push(' '),
                (None, '"' | '\'') => {
                    self.quote = Some(letter);
                    self.text.push(letter);
                }
                _ => {
                    self.quote.take_if(|quote| *quote == letter);
                    self.text.push(letter);
                }
            }
            self.is_in_word = self.quote.is_some() || !letter.is_whitespace();
        }
        false
    }
}
