//! Control variables, which are the tunables. Live ones can always be written, and the others until MPI starts.

use ferrule_datatype::Predefined;
use ferrule_sys::tunable::{Kind, Tunable};

use super::{Item, ToolHandle, catalogue, not_a, within};
use crate::Result;

#[derive(Clone, Copy)]
pub enum Scope {
    ReadOnly,
    Local,
    /// All processes must write the same value.
    AllEqual,
}

/// How a value lies in the program's buffer.
#[derive(Clone, Copy)]
pub enum Shape {
    /// An `int` that is the position of a word in the variable's enumeration.
    Choice,
    Number,
    /// A string of at most this many bytes, with its null.
    Text(usize),
}

pub enum Value {
    Choice(i32),
    Number(u64),
    Text(String),
}

impl Shape {
    pub fn of(tunable: &Tunable) -> Self {
        const USUAL_ROOM: usize = 256;
        match tunable.kind {
            Kind::Flag { .. } | Kind::Choice(_) => Shape::Choice,
            Kind::Number { .. } | Kind::Bytes { .. } => Shape::Number,
            Kind::Text { .. } => Shape::Text(USUAL_ROOM.max(tunable.text().len() + 1)),
        }
    }

    pub fn datatype(self) -> Predefined {
        match self {
            Shape::Choice => Predefined::Int,
            Shape::Number => Predefined::UnsignedLongLong,
            Shape::Text(_) => Predefined::Char,
        }
    }

    pub fn count(self) -> usize {
        if let Shape::Text(room) = self { room } else { 1 }
    }
}

pub(super) fn words(tunable: &Tunable) -> Option<&'static [&'static str]> {
    match tunable.kind {
        Kind::Flag { .. } => Some(&["false", "true"]),
        Kind::Choice(words) => Some(words),
        _ => None,
    }
}

/// MPI forbids that a scope changes. So a tunable of start-up is read-only only for a tool that came too late for it.
pub fn scope(tunable: &Tunable) -> Result<Scope> {
    within(|engine| {
        Ok(match (tunable.live, engine.tool.came_early) {
            (true, _) => Scope::Local,
            (false, Some(true)) => Scope::AllEqual,
            (false, _) => Scope::ReadOnly,
        })
    })
}

/// What a handle stands for.
#[derive(Clone, Copy)]
pub struct Access {
    tunable: &'static Tunable,
    pub shape: Shape,
}

pub fn allocate(index: i32) -> Result<(ToolHandle, Shape)> {
    let tunable = catalogue()?.controls.get(index)?.item;
    let shape = Shape::of(tunable);
    within(|engine| Ok((engine.tool.add(Item::Control(Access { tunable, shape })), shape)))
}

pub fn access(handle: ToolHandle) -> Result<Access> {
    within(|engine| match engine.tool.items.get(handle.0) {
        Some(Item::Control(access)) => Ok(*access),
        _ => Err(not_a("the handle of a control variable", handle)),
    })
}

pub fn free(handle: ToolHandle) -> Result<()> {
    access(handle)?;
    within(|engine| Ok(engine.tool.items.remove(handle.0))).map(drop)
}

impl Access {
    pub fn read(self) -> Value {
        match self.shape {
            Shape::Choice => Value::Choice(self.tunable.get() as i32),
            Shape::Number => Value::Number(self.tunable.get()),
            Shape::Text(_) => Value::Text(self.tunable.text()),
        }
    }

    pub fn write(self, value: Value) -> Result<()> {
        let name = self.tunable.name;
        let text = match value {
            Value::Choice(position) => words(self.tunable)
                .and_then(|words| words.get(position as usize))
                .ok_or_else(|| error!(ToolInvalid, "{position} is not in the enumeration of {name}"))?
                .to_string(),
            Value::Number(number) => number.to_string(),
            Value::Text(text) => text,
        };
        within(|engine| {
            require!(
                self.tunable.live || engine.main.pml.is_none(),
                ToolCvarSetNever,
                "{name} was read when MPI started"
            );
            self.tunable.set(&text).map_err(|bad| error!(ToolInvalid, "{bad}"))?;
            // This also closes the quick paths, which hold copies of the old limits.
            engine.refresh_journal();
            Ok(())
        })
    }
}
