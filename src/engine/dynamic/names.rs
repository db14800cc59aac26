//! Service names. The launcher keeps them for all its jobs, and is asked from outside the engine.

use ferrule_rte::Launcher;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::port::LONGEST_NAME;
use crate::process::replay::once;
use crate::{Result, with};

fn ask<T: Serialize + DeserializeOwned>(
    service: &str,
    question: impl FnOnce(&Launcher) -> ferrule_rte::Result<T>,
) -> Result<T> {
    let runtime = with(|engine| engine.require_session().map(|()| engine.pml().router.runtime.clone()))?;
    let len = service.len();
    require!((1..=LONGEST_NAME).contains(&len), Arg, "service_name has {len} characters, but must have 1 to 255");
    let has_directory = runtime.launcher.pmi().is_some() || runtime.job.size == 1;
    require!(has_directory, UnsupportedOperation, "this launcher keeps no service names; use Ferrule's mpiexec");
    once(|| Ok(question(&runtime.launcher)?))
}

pub fn publish(service: &str, port: &str) -> Result<()> {
    let len = port.len();
    require!((1..=LONGEST_NAME).contains(&len), Port, "port_name has {len} characters, but must have 1 to 255");
    let was_free = ask(service, |launcher| launcher.publish_name(service, port))?;
    require!(was_free, Service, "service_name is \"{service}\", which is already published");
    Ok(())
}

pub fn unpublish(service: &str) -> Result<()> {
    let was_published = ask(service, |launcher| launcher.unpublish_name(service))?;
    require!(was_published, Service, "service_name is \"{service}\", which is not published");
    Ok(())
}

pub fn lookup(service: &str) -> Result<String> {
    let port = ask(service, |launcher| launcher.lookup_name(service))?;
    port.ok_or_else(|| error!(Name, "service_name is \"{service}\", which is not published"))
}
