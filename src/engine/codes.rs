//! Error classes and codes that the program adds, and the last message for each predefined class.
//!
//! A call returns a plain class, since programs compare return values with classes. So that `MPI_Error_string` can
//! still say what went wrong, the message of each class's latest error is kept.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::{Class, Code, Engine, Result};

struct Added {
    class: Code,
    text: Option<String>,
}

#[derive(Default)]
pub(crate) struct Codes {
    added: BTreeMap<i32, Added>,
    /// The added classes, each with how many codes it has.
    classes: BTreeMap<i32, usize>,
    latest: FxHashMap<Class, String>,
}

impl Codes {
    fn added(&mut self, argument: &str, code: Code) -> Result<(i32, &mut Added)> {
        let Code::User(number) = code else {
            return Err(error!(Arg, "{argument} is predefined, and cannot be changed"));
        };
        let added = self.added.get_mut(&number);
        Ok((number, added.ok_or_else(|| error!(Arg, "{argument} is {number}, which is not an error code or class"))?))
    }

    /// `None` for a predefined class.
    fn code_count(&mut self, class: Code) -> Option<&mut usize> {
        let Code::User(number) = class else { return None };
        self.classes.get_mut(&number)
    }

    pub(crate) fn remember(&mut self, class: Class, message: String) {
        self.latest.insert(class, message);
    }
}

impl Engine {
    /// The greatest class in use, given the greatest predefined code.
    pub fn last_error_class(&self, predefined: i32) -> i32 {
        self.codes.classes.last_key_value().map_or(predefined, |(number, _)| *number)
    }

    /// Adds a code of `class`, or else a class, above the greatest predefined code.
    pub fn add_error_code(&mut self, class: Option<Code>, predefined: i32) -> Result<Code> {
        if let Some(class) = class {
            require!(self.error_class(class)? == class, Arg, "errorclass is a code, but must be a class");
        }
        let number = self.codes.added.last_key_value().map_or(predefined, |(number, _)| *number) + 1;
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
                self.codes.classes[&number] == 0,
                Other,
                "{argument} is {number}, whose codes must be removed first"
            );
            self.codes.classes.remove(&number);
        } else if let Some(count) = self.codes.code_count(class) {
            *count -= 1;
        }
        self.codes.added.remove(&number);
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
