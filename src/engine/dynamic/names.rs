//! Service names. The launcher keeps them for all its jobs; a process without one keeps its own until it spawns.

use ferrule_rte::Pmi;
use rustc_hash::FxHashMap;

use super::port::LONGEST_NAME;
use crate::{Engine, Result};

enum Directory<'a> {
    Launcher(&'a mut Pmi),
    Own(&'a mut FxHashMap<String, String>),
}

impl Engine {
    fn directory(&mut self, service: &str) -> Result<Directory<'_>> {
        self.require_session()?;
        let len = service.len();
        require!((1..=LONGEST_NAME).contains(&len), Arg, "service_name has {len} characters, but must have 1 to 255");
        let runtime = &mut self.main.pml.as_mut().expect("a session is open").router.runtime;
        match runtime.launcher.pmi() {
            Some(pmi) => Ok(Directory::Launcher(pmi)),
            None if runtime.job.size == 1 => Ok(Directory::Own(&mut self.dynamic.services)),
            None => Err(error!(UnsupportedOperation, "this launcher keeps no service names; use Ferrule's mpiexec")),
        }
    }

    pub fn publish_name(&mut self, service: &str, port: &str) -> Result<()> {
        let len = port.len();
        require!((1..=LONGEST_NAME).contains(&len), Port, "port_name has {len} characters, but must have 1 to 255");
        let was_free = self.once(|engine| match engine.directory(service)? {
            Directory::Launcher(pmi) => Ok(pmi.publish_name(service, port)?),
            Directory::Own(names) => {
                Ok(!names.contains_key(service) && names.insert(service.into(), port.into()).is_none())
            }
        })?;
        require!(was_free, Service, "service_name is \"{service}\", which is already published");
        Ok(())
    }

    pub fn unpublish_name(&mut self, service: &str) -> Result<()> {
        let was_published = self.once(|engine| match engine.directory(service)? {
            Directory::Launcher(pmi) => Ok(pmi.unpublish_name(service)?),
            Directory::Own(names) => Ok(names.remove(service).is_some()),
        })?;
        require!(was_published, Service, "service_name is \"{service}\", which is not published");
        Ok(())
    }

    pub fn lookup_name(&mut self, service: &str) -> Result<String> {
        let port = self.once(|engine| match engine.directory(service)? {
            Directory::Launcher(pmi) => Ok(pmi.lookup_name(service)?),
            Directory::Own(names) => Ok(names.get(service).cloned()),
        })?;
        port.ok_or_else(|| error!(Name, "service_name is \"{service}\", which is not published"))
    }
}
