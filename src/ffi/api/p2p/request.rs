//! Starting, cancelling and freeing requests, and generalized ones.

use ferrule_engine::Result;
use ferrule_engine::handle::Handle;
use ferrule_engine::request::{self, RequestList};

use crate::Abi;
use crate::arg::*;

/// Effect: Start.
pub fn start(request: InOut<Request>) -> Result<()> {
    request::start(request.value)
}

/// Effect: Start.
pub fn startall<A: Abi>(requests: Requests<A>) -> Result<()> {
    (0..requests.count()).try_for_each(|index| request::start(requests.get(index)?))
}

/// Effect: Cancel.
pub fn cancel(request: InOut<Request>) -> Result<()> {
    request::cancel(request.value)
}

pub fn request_free(request: InOut<Request>) -> Result<()> {
    request::free(request.value)?;
    request.set(Request::NULL)
}

pub fn grequest_start(functions: RequestFunctions, request: Out<Request>) -> Result<()> {
    request.set(request::start_generalized(functions.0))
}

pub fn grequest_complete(request: Request) -> Result<()> {
    request::complete_generalized(request)
}
