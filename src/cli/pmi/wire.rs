//! The form of a PMI-1 request: one line of `key=value` fields with blanks between them.

use std::str::FromStr;

pub struct Fields<'a>(Vec<(&'a [u8], &'a [u8])>);

impl<'a> Fields<'a> {
    /// A word without `=` continues the value before it, so that a message or a service's name may hold blanks.
    pub fn parse(line: &'a [u8]) -> Self {
        let mut fields: Vec<(&[u8], &[u8])> = Vec::new();
        let (mut start, mut value_start) = (0, 0);
        for word in line.split(|&byte| byte == b' ') {
            let end = start + word.len();
            match (split_field(word), fields.last_mut()) {
                (Some((key, value)), _) => {
                    value_start = end - value.len();
                    fields.push((key, value));
                }
                (None, Some((_, value))) if !word.is_empty() => *value = &line[value_start..end],
                (None, _) => {}
            }
            start = end + 1;
        }
        Self(fields)
    }

    pub fn get(&self, key: &str) -> Result<&'a [u8], String> {
        let field = self.0.iter().find(|(name, _)| *name == key.as_bytes());
        field.map(|(_, value)| *value).ok_or_else(|| format!("it has no field {key}"))
    }
}

pub fn split_field(field: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = field.iter().position(|&byte| byte == b'=')?;
    Some((&field[..at], &field[at + 1..]))
}

pub fn number<T: FromStr>(value: &[u8]) -> Result<T, String> {
    let text = String::from_utf8_lossy(value);
    text.trim().parse().map_err(|_| format!("\"{text}\" is not a number in range"))
}
