//! Ports, connections and service names.

use ferrule_engine::Result;
use ferrule_engine::dynamic::{self, connect, port};
use ferrule_engine::handle::Handle;

use crate::arg::dynamic::*;
use crate::arg::*;

pub fn open_port(limits: Limits, _info: Hints, port_name: OutText) -> Result<()> {
    port_name.set("", limits.port_name)?;
    port_name.set(&port::open()?, limits.port_name).map(drop)
}

pub fn close_port(port_name: Text) -> Result<()> {
    port::close(&port_name)
}

/// Polling: UntilDone.
pub fn comm_accept(
    port_name: RootText,
    info: Deferred<Hints>,
    root: Root,
    comm: Comm,
    newcomm: Out<Comm>,
) -> Result<()> {
    newcomm.set_or_null(connect::accept(comm, root.0, || Ok((port_name.read()?, info.0?))))
}

/// Polling: UntilDone.
pub fn comm_connect(
    port_name: RootText,
    info: Deferred<Hints>,
    root: Root,
    comm: Comm,
    newcomm: Out<Comm>,
) -> Result<()> {
    newcomm.set_or_null(connect::connect(comm, root.0, || Ok((port_name.read()?, info.0?))))
}

pub fn comm_join(fd: Int, intercomm: Out<Comm>) -> Result<()> {
    intercomm.set_or_null(connect::join(fd))
}

pub fn comm_disconnect(comm: InOut<Comm>) -> Result<()> {
    dynamic::disconnect(comm.value)?;
    comm.set(Comm::NULL)
}

pub fn publish_name(service_name: Text, _info: Hints, port_name: Text) -> Result<()> {
    dynamic::names::publish(&service_name, &port_name)
}

pub fn unpublish_name(service_name: Text, _info: Hints, _port_name: Text) -> Result<()> {
    dynamic::names::unpublish(&service_name)
}

pub fn lookup_name(limits: Limits, service_name: Text, _info: Hints, port_name: OutText) -> Result<()> {
    port_name.set(&dynamic::names::lookup(&service_name)?, limits.port_name).map(drop)
}
