//! Error classes and codes that the program adds, and the last message for each predefined class.
//!
//! A call returns a plain class, since programs compare return values with classes. So that `MPI_Error_string` can
//! still say what went wrong, the message of each class's latest error is kept.

use rustc_hash::FxHashMap;

use crate::{Class, Code, Engine, Result};

struct Added {
    class: Code,
    text: Option<String>,
}

/// A map whose keys are added in rising order.
struct Rising<V> {
    map: FxHashMap<i32, V>,
    /// Ends with the greatest key. Others may have been removed.
    keys: Vec<i32>,
}

impl<V> Default for Rising<V> {
    fn default() -> Self {
        Self { map: FxHashMap::default(), keys: Vec::new() }
    }
}

impl<V> Rising<V> {
    fn insert(&mut self, key: i32, value: V) {
        self.map.insert(key, value);
        self.keys.push(key);
    }

    fn remove(&mut self, key: i32) {
        self.map.remove(&key);
        while self.keys.pop_if(|last| !self.map.contains_key(last)).is_some() {}
        if self.keys.len() > 2 * self.map.len() {
            self.keys.retain(|key| self.map.contains_key(key));
        }
    }
}

#[derive(Default)]
pub(crate) struct Codes {
    added: Rising<Added>,
    /// The added classes, each with how many codes it has.
    classes: Rising<usize>,
    latest: FxHashMap<Class, String>,
}

impl Codes {
    fn added(&mut self, argument: &str, code: Code) -> Result<(i32, &mut Added)> {
        let Code::User(number) = code else {
            return Err(error!(Arg, "{argument} is predefined, and cannot be changed"));
        };
        let added = self.added.map.get_mut(&number);
        Ok((number, added.ok_or_else(|| error!(Arg, "{argument} is {number}, which is not an error code or class"))?))
    }

    /// `None` for a predefined class.
    fn code_count(&mut self, class: Code) -> Option<&mut usize> {
        let Code::User(number) = class else { return None };
        self.classes.map.get_mut(&number)
    }

    pub(crate) fn remember(&mut self, class: Class, message: String) {
        self.latest.insert(class, message);
    }
}

impl Engine {
    /// The greatest class in use, given the greatest predefined code.
    pub fn last_error_class(&self, predefined: i32) -> i32 {
        self.codes.classes.keys.last().copied().unwrap_or(predefined)
    }

    /// Adds a code of `class`, or else a class, above the greatest predefined code.
    pub fn add_error_code(&mut self, class: Option<Code>, predefined: i32) -> Result<Code> {
        if let Some(class) = class {
            require!(self.error_class(class)? == class, Arg, "errorclass is a code, but must be a class");
        }
        let number = self.codes.added.keys.last().copied().unwrap_or(predefined) + 1;
        self.codes.added.insert(number, Added { class: class.unwrap_or(Code::User(number)), text: None });
        if class.is_none() {
            self.codes.classes.insert(number, 0);
        }
        if let Some(count) = class.and_then(|class| self.codes.code_count(class)) {
            *count += 1;
        }
        Ok(Code::User(number))
    }

    pub fn remove_error_code(&mut self, code: Code, is_class: bool) -> Result<()> {
        let argument = if is_class { "errorclass" } else { "errorcode" };
        let (number, added) = self.codes.added(argument, code)?;
        let kind = if is_class { "a code" } else { "a class" };
        require!((added.class == code) == is_class, Arg, "{argument} is {number}, which is {kind}");
        require!(added.text.is_none(), Other, "{argument} is {number}, whose string must be removed first");
        let class = added.class;
        if is_class {
            require!(
                self.codes.classes.map[&number] == 0,
                Other,
                "{argument} is {number}, whose codes must be removed first"
            );
            self.codes.classes.remove(number);
        } else if let Some(count) = self.codes.code_count(class) {
            *count -= 1;
        }
        self.codes.added.remove(number);
        Ok(())
    }

    pub fn set_error_string(&mut self, code: Code, text: Option<String>) -> Result<()> {
        let (number, added) = self.codes.added("errorcode", code)?;
        require!(text.is_some() || added.text.is_some(), Other, "errorcode is {number}, which has no string");
        added.text = text;
        Ok(())
    }

    pub fn error_class(&mut self, code: Code) -> Result<Code> {
        match code {
            Code::Class(_) => Ok(code),
            Code::User(_) => Ok(self.codes.added("errorcode", code)?.1.class),
        }
    }

    pub fn error_string(&mut self, code: Code) -> Result<String> {
        let Code::Class(class) = code else {
            return Ok(self.codes.added("errorcode", code)?.1.text.clone().unwrap_or_default());
        };
        Ok(match self.codes.latest.get(&class) {
            Some(message) => format!("{}; last raised by {message}", class.describe()),
            None => class.describe().to_owned(),
        })
    }
}
