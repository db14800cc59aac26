//! The path that every export receives while the engine's observer is on. An export passes its arguments as words, with
//! a generated description, so that this code is compiled once for all functions and ABIs.

mod arguments;
mod collective;
mod description;
mod work;

use std::ffi::c_int;

use ferrule_engine::observe::{self, Call, Outcome};
pub use ferrule_engine::observe::{Effect, Polling, is_on};
use ferrule_sys::clock;

pub use self::arguments::AbiInfo;
use self::arguments::Arguments;
pub use self::description::{Access, Description, Name, Parameter, Pattern};

/// Runs `body` on `words`, and tells the observer.
///
/// # Safety
/// The words must be the arguments of the call that is described, and `body` that call.
#[inline(never)]
pub unsafe fn call(
    abi: &AbiInfo,
    name: &'static str,
    description: &Description,
    parameters: &[Parameter],
    words: &[usize],
    body: unsafe fn(&[usize]) -> c_int,
) -> c_int {
    // SAFETY: passed on from the caller.
    let (arguments, run) = unsafe { (Arguments::new(abi, parameters, words), || body(words)) };
    let describe = |given| Call {
        name,
        base_name: if description.is_large_count { &name[..name.len() - "_c".len()] } else { name },
        effect: description.effect,
        polling: description.polling,
        comm: arguments.comm(),
        work: work::of(description.pattern, &arguments).unwrap_or_default(),
        given,
    };
    let (mut guard, given, code) = if observe::has_started() {
        let given = arguments.given_handles();
        let guard = observe::enter(describe(given.clone()), None);
        (guard, given, run())
    } else {
        let (began, code) = (clock::nanoseconds(), run());
        if !observe::has_started() {
            return code;
        }
        (observe::enter(describe(Vec::new()), Some(began)), Vec::new(), code)
    };
    guard.outcome = outcome(&arguments, given, code == 0);
    if code == 0 && description.exposes_memory {
        work::expose_window(&arguments);
    }
    code
}

fn outcome(arguments: &Arguments, given: Vec<u32>, succeeded: bool) -> Outcome {
    let changed = given.into_iter().zip(arguments.given_handles()).filter(|(before, after)| before != after);
    let made = if succeeded { arguments.made_handles() } else { Vec::new() };
    Outcome { succeeded, freed: changed.map(|(before, _)| before).collect(), made }
}
