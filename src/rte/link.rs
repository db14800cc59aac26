//! This process's link to whatever launched it, which any thread may use. A process whose launcher cannot spawn, or that
//! has none, starts our `mpiexec` as its spawner, and then tells both how it ends.

use std::process::Child;
use std::sync::{Mutex, OnceLock};

use ferrule_sys::mutex::lock;
use rustc_hash::FxHashMap;

use crate::launcher::Client;
use crate::singleton::Singleton;
use crate::spawner::start_mpiexec;
use crate::{Pmi, Result};

type Names = FxHashMap<String, String>;

pub struct Launcher {
    pub(crate) client: Box<dyn Client>,
    /// The child is never waited for: it lives as long as the jobs that it has started, which may be longer than this process.
    spawner: OnceLock<(Pmi, Child)>,
    /// The service names that were published while no launcher kept them. The spawner is started under this lock.
    names: Mutex<Names>,
}

impl Launcher {
    pub(crate) fn new(client: Box<dyn Client>) -> Self {
        Self { client, spawner: OnceLock::new(), names: Mutex::default() }
    }

    pub(crate) fn for_forked_child(&self) -> Self {
        let names = self.names.try_lock().map(|names| names.clone()).unwrap_or_default();
        Self { names: names.into(), ..Self::new(Box::new(Singleton)) }
    }

    /// The connection to the spawner if there is one, or else to the launcher if that speaks PMI-1.
    pub fn pmi(&self) -> Option<&Pmi> {
        self.own_spawner().or_else(|| self.client.pmi())
    }

    fn own_spawner(&self) -> Option<&Pmi> {
        self.spawner.get().map(|(pmi, _)| pmi)
    }

    /// A connection that takes requests to spawn.
    pub fn spawner(&self) -> Result<&Pmi> {
        let mut names = lock(&self.names);
        if let Some(pmi) = self.pmi() {
            return Ok(pmi);
        }
        let (pmi, child) = start_mpiexec()?;
        // The children must find the names that we published before we had a launcher.
        for (service, port) in names.drain() {
            pmi.publish_name(&service, &port)?;
        }
        Ok(&self.spawner.get_or_init(|| (pmi, child)).0)
    }

    fn in_directory<T>(&self, ask: impl FnOnce(&Pmi) -> Result<T>, own: impl FnOnce(&mut Names) -> T) -> Result<T> {
        let mut names = lock(&self.names);
        let Some(pmi) = self.pmi() else { return Ok(own(&mut names)) };
        drop(names);
        ask(pmi)
    }

    /// Says whether the name was free.
    pub fn publish_name(&self, service: &str, port: &str) -> Result<bool> {
        self.in_directory(
            |pmi| pmi.publish_name(service, port),
            |names| !names.contains_key(service) && names.insert(service.into(), port.into()).is_none(),
        )
    }

    /// Says whether the name was published.
    pub fn unpublish_name(&self, service: &str) -> Result<bool> {
        self.in_directory(|pmi| pmi.unpublish_name(service), |names| names.remove(service).is_some())
    }

    pub fn lookup_name(&self, service: &str) -> Result<Option<String>> {
        self.in_directory(|pmi| pmi.lookup_name(service), |names| names.get(service).cloned())
    }

    /// Says that the process has stopped using MPI and may exit. It may still `resume`.
    pub fn suspend(&self) -> Result<()> {
        self.own_spawner().map_or(Ok(()), Client::suspend).and(self.client.suspend())
    }

    pub fn resume(&self) -> Result<()> {
        self.own_spawner().map_or(Ok(()), Client::resume).and(self.client.resume())
    }

    /// The last word, when a suspended process exits.
    pub fn leave(&self) {
        self.client.leave();
    }

    /// Asks the launcher to end the job. The caller exits afterwards, if it is still alive.
    pub fn abort(&self, code: i32) {
        self.own_spawner().inspect(|spawner| spawner.abort(code));
        self.client.abort(code);
    }
}
