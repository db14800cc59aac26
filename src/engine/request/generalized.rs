//! Generalized requests: operations that the program carries out itself.

use std::sync::Arc;

use super::{Body, Status};
use crate::handle::{Handle, RequestHandle};
use crate::{Result, with};

/// The program's callbacks. They run outside the engine.
pub trait Generalized: Send + Sync {
    /// The status is reported even if the query fails.
    fn query(&self) -> (Status, Result<()>);
    fn free(&self) -> Result<()>;
    fn cancel(&self, complete: bool) -> Result<()>;
}

pub fn start_generalized(callbacks: Arc<dyn Generalized>) -> RequestHandle {
    with(|engine| engine.main.requests.add(0, Body::Generalized { callbacks, complete: false }))
}

pub fn complete_generalized(handle: RequestHandle) -> Result<()> {
    let freed = with(|engine| {
        let request = engine.main.requests.0.get_mut(handle.0).ok_or_else(|| handle.invalid())?;
        let Body::Generalized { callbacks, complete: complete @ false } = &mut request.body else {
            return Err(error!(Request, "request is {:#x}, which is not an unfinished generalized request", handle.0));
        };
        *complete = true;
        let freed = request.freed.then(|| Arc::clone(callbacks));
        if freed.is_some() {
            engine.main.requests.0.remove(handle.0);
        }
        engine.main.notify_waiters();
        Ok(freed)
    })?;
    freed.map_or(Ok(()), |callbacks| callbacks.free())
}
