//! Performance variables. Each is one `unsigned long long`, bound to no object.

use ferrule_datatype::Predefined;
use ferrule_engine::Result;
use ferrule_engine::tool::performance::{self, Action};
use ferrule_engine::tool::{ToolHandle, catalogue};

use super::{describe, handle_of};
use crate::arg::tool::*;
use crate::arg::*;

pub fn t_pvar_get_num(num_pvar: Out<Natural>) -> Result<()> {
    num_pvar.set(catalogue()?.variables.count())
}

pub fn t_pvar_get_index(name: Text, var_class: Deferred<PvarClass>, pvar_index: Out<Natural>) -> Result<()> {
    let (variables, class) = (&catalogue()?.variables, var_class.0?);
    pvar_index.set(variables.find(&name, |variable| variable.class() == class)?)
}

pub fn t_pvar_get_info(
    pvar_index: Int,
    name: ToolText,
    verbosity: MaybeOut<Verbosity>,
    var_class: MaybeOut<PvarClass>,
    datatype: MaybeOut<Type>,
    enumtype: MaybeOut<Enumeration>,
    desc: ToolText,
    bind: MaybeOut<Binding>,
    readonly: MaybeOut<Flag>,
    continuous: MaybeOut<Flag>,
    atomic: MaybeOut<Flag>,
) -> Result<()> {
    let variable = describe(catalogue()?.variables.get(pvar_index)?, name, desc)?;
    verbosity.set(Verbosity::UserBasic)?;
    var_class.set(variable.class())?;
    datatype.set(handle_of(Predefined::UnsignedLongLong))?;
    enumtype.set(ToolHandle::NULL)?;
    bind.set(Binding::NoObject)?;
    readonly.set(variable.is_level())?;
    continuous.set(variable.is_level())?;
    atomic.set(!variable.is_level())
}

pub fn t_pvar_session_create(session: Out<PvarSession>) -> Result<()> {
    session.set(performance::create_session()?)
}

pub fn t_pvar_session_free(session: InOut<PvarSession>) -> Result<()> {
    performance::free_session(session.value)?;
    session.set(ToolHandle::NULL)
}

pub fn t_pvar_handle_alloc(
    session: PvarSession,
    pvar_index: Int,
    _obj_handle: Address,
    handle: Out<PvarHandle>,
    count: Out<Natural>,
) -> Result<()> {
    handle.set(performance::allocate(session, pvar_index)?)?;
    count.set(1)
}

pub fn t_pvar_handle_free(session: PvarSession, handle: InOut<PvarHandle>) -> Result<()> {
    performance::free(session, handle.value)?;
    handle.set(ToolHandle::NULL)
}

fn act_on(session: PvarSession, handles: PvarHandles, action: Action) -> Result<()> {
    match handles.0 {
        Some(handle) => performance::act(session, handle, action).map(drop),
        None => performance::act_on_all(session, action),
    }
}

pub fn t_pvar_start(session: PvarSession, handle: PvarHandles) -> Result<()> {
    act_on(session, handle, Action::Start)
}

pub fn t_pvar_stop(session: PvarSession, handle: PvarHandles) -> Result<()> {
    act_on(session, handle, Action::Stop)
}

pub fn t_pvar_reset(session: PvarSession, handle: PvarHandles) -> Result<()> {
    act_on(session, handle, Action::Write(0))
}

pub fn t_pvar_write(session: PvarSession, handle: PvarHandle, buf: ConstToolBuffer) -> Result<()> {
    performance::act(session, handle, Action::Write(buf.number())).map(drop)
}

pub fn t_pvar_read(session: PvarSession, handle: PvarHandle, buf: ToolBuffer) -> Result<()> {
    performance::act(session, handle, Action::Read).map(|value| buf.store(&value.to_ne_bytes()))
}

pub fn t_pvar_readreset(session: PvarSession, handle: PvarHandle, buf: ToolBuffer) -> Result<()> {
    performance::act(session, handle, Action::Write(0)).map(|value| buf.store(&value.to_ne_bytes()))
}
