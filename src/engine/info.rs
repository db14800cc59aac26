//! Info objects: keys and values, kept in the order in which the keys were first set.

use ferrule_sys::table::Table;

use crate::handle::{Handle, InfoHandle, Kind};
use crate::ordered_map::OrderedMap;
use crate::{Engine, Result, process};

#[derive(Clone, Debug, Default)]
pub struct Info(OrderedMap<String, String>);

impl Info {
    #[inline]
    pub fn get(&self, key: &str) -> Option<&str> {
        (self.0.len() > 0).then(|| self.0.get(key).map(String::as_str))?
    }

    /// Whether `key` is set to `true`.
    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.trim() == "true")
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.insert(key.to_owned(), value.to_string());
    }

    pub fn insert(&mut self, key: String, value: String) {
        self.0.insert(key, value);
    }

    /// Says whether the key was set.
    pub fn remove(&mut self, key: &str) -> bool {
        self.0.remove(key).is_some()
    }

    pub fn key_count(&self) -> usize {
        self.0.len()
    }

    pub fn nth_key(&self, n: usize) -> Option<&str> {
        self.0.nth(n).map(|(key, _)| key.as_str())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

pub(crate) struct Infos {
    table: Table<Info>,
    environment: Option<Info>,
    /// What `MPI_Info_create_env` first answered.
    first_description: Option<Info>,
}

impl Default for Infos {
    fn default() -> Self {
        Self { table: Kind::Info.table(), environment: None, first_description: None }
    }
}

impl Infos {
    /// Has `MPI_INFO_ENV` made again when it is next read, since more is known now.
    pub(crate) fn forget_environment(&mut self) {
        self.environment = None;
    }
}

impl Engine {
    pub fn info(&mut self, handle: InfoHandle) -> Result<&mut Info> {
        if handle != InfoHandle::ENV {
            return self.infos.table.get_mut(handle.0).ok_or_else(|| handle.invalid());
        }
        let environment = self.infos.environment.take().unwrap_or_else(|| process::describe_environment(self));
        Ok(self.infos.environment.insert(environment))
    }

    /// The same each time, whatever has become known since the first.
    pub fn environment_description(&mut self) -> Info {
        let description = self.infos.first_description.take().unwrap_or_else(|| process::describe_environment(self));
        self.infos.first_description.insert(description).clone()
    }

    pub fn add_info(&mut self, info: Info) -> InfoHandle {
        InfoHandle(self.infos.table.insert(info))
    }

    pub fn free_info(&mut self, handle: InfoHandle) -> Result<()> {
        require!(handle != InfoHandle::ENV, Info, "info is MPI_INFO_ENV, which cannot be freed");
        self.infos.table.remove(handle.0).map(drop).ok_or_else(|| handle.invalid())
    }
}
