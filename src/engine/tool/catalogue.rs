//! All that a tool can ask about, by index. It is fixed when the library is built.

use ferrule_sys::tunable::{self, Tunable};
use once_cell::sync::Lazy;

use super::{ToolHandle, control, event, not_a, performance, within};
use crate::Result;

pub struct Entry<T> {
    pub name: String,
    pub help: String,
    pub item: T,
}

impl<T> Entry<T> {
    pub(super) fn new(name: impl Into<String>, help: impl Into<String>, item: T) -> Self {
        Self { name: name.into(), help: help.into(), item }
    }

    /// The first word of the name, which is also the name of the entry's category.
    fn prefix(&self) -> &str {
        self.name.split('_').next().unwrap_or_default()
    }
}

pub struct List<T>(Vec<Entry<T>>);

impl<T> List<T> {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, index: i32) -> Result<&Entry<T>> {
        let entry = self.0.get(index as usize);
        entry.ok_or_else(|| error!(ToolInvalidIndex, "the index is {index}, but there are {} entries", self.count()))
    }

    /// The index of the entry that has this name and is `wanted`.
    pub fn find(&self, name: &str, wanted: impl Fn(&T) -> bool) -> Result<usize> {
        let index = self.0.iter().position(|entry| entry.name == name && wanted(&entry.item));
        index.ok_or_else(|| error!(ToolInvalidName, "nothing is called {name:?}"))
    }

    fn prefixes(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(Entry::prefix)
    }

    fn indices_with(&self, prefix: &str) -> Vec<usize> {
        self.prefixes().enumerate().filter(|(_, other)| *other == prefix).map(|(index, _)| index).collect()
    }
}

/// Indices into the catalogue's lists.
#[derive(Default)]
pub struct Category {
    pub controls: Vec<usize>,
    pub variables: Vec<usize>,
    pub events: Vec<usize>,
    pub categories: Vec<usize>,
}

pub struct Catalogue {
    pub controls: List<&'static Tunable>,
    pub variables: List<performance::Variable>,
    pub events: List<event::Trigger>,
    pub sources: List<()>,
    pub categories: List<Category>,
    /// Words for the numbers from 0 up. An enumeration has the name of what it belongs to.
    enumerations: List<&'static [&'static str]>,
}

const EVENT_ELEMENTS: &str = "pml_event_elements";

impl Catalogue {
    fn new() -> Self {
        let tunables = tunable::all();
        let controls = List(tunables.iter().map(|&tunable| Entry::new(tunable.name, tunable.help, tunable)).collect());
        let choices = tunables.iter().filter_map(|tunable| Some((tunable.name, control::words(tunable)?)));
        let enumerations = choices.chain([(EVENT_ELEMENTS, event::ELEMENTS)]);
        let enumerations = List(enumerations.map(|(name, words)| Entry::new(name, "", words)).collect());
        let (variables, events) = (List(performance::variables()), List(event::types()));
        let sources = List(vec![Entry::new("pml", "The matching of messages, timed by the clock of MPI_Wtime.", ())]);

        let mut prefixes: Vec<_> = controls.prefixes().chain(variables.prefixes()).chain(events.prefixes()).collect();
        prefixes.sort_unstable();
        prefixes.dedup();
        let root = Category { categories: (1..=prefixes.len()).collect(), ..Category::default() };
        let mut categories = vec![Entry::new("ferrule", "All the other categories.", root)];
        categories.extend(prefixes.into_iter().map(|prefix| {
            let category = Category {
                controls: controls.indices_with(prefix),
                variables: variables.indices_with(prefix),
                events: events.indices_with(prefix),
                categories: Vec::new(),
            };
            Entry::new(prefix, format!("The variables and events whose names start with {prefix}."), category)
        }));
        Self { controls, variables, events, sources, categories: List(categories), enumerations }
    }

    /// The enumeration of the variable called `name`, or the null handle.
    pub fn enumeration_of(&self, name: &str) -> ToolHandle {
        self.enumerations.find(name, |_| true).map_or(ToolHandle::NULL, |index| ToolHandle(index as u32 + 1))
    }

    /// The enumeration that names the elements of every event.
    pub fn event_elements(&self) -> ToolHandle {
        self.enumeration_of(EVENT_ELEMENTS)
    }

    pub fn enumeration(&self, handle: ToolHandle) -> Result<&Entry<&'static [&'static str]>> {
        self.enumerations.0.get(handle.0.wrapping_sub(1) as usize).ok_or_else(|| not_a("an enumeration", handle))
    }
}

/// Fails unless the interface is initialized.
pub fn catalogue() -> Result<&'static Catalogue> {
    static CATALOGUE: Lazy<Catalogue> = Lazy::new(Catalogue::new);
    within(|_| Ok(())).map(|()| &*CATALOGUE)
}
