//! The way that every export takes while the engine's observer is on. It passes its arguments as words, with a line of
//! text that names them, so that this code is compiled once for all functions and faces.

mod arguments;
mod collective;
mod site;
mod work;

use std::ffi::c_int;
use std::sync::OnceLock;

use ferrule_engine::handle::Kind;
pub use ferrule_engine::observe::is_on;
use ferrule_engine::observe::{self, Call, Outcome};
use ferrule_sys::clock;

use self::arguments::Arguments;
pub use self::arguments::Face;
use self::site::{Mark, Site};

/// An export's description, once it has been read.
pub type Memo = OnceLock<Box<Site>>;

/// Runs `body` on `words`, and tells the observer. [`Site::read`] explains `description`.
///
/// # Safety
/// The words must be the arguments of the call that is described, and `body` that call.
#[inline(never)]
pub unsafe fn call(
    face: &Face,
    memo: &'static Memo,
    description: &'static str,
    words: &[usize],
    body: unsafe fn(&[usize]) -> c_int,
) -> c_int {
    let site = memo.get_or_init(|| Box::new(Site::read(description)));
    // SAFETY: passed on from the caller.
    let (arguments, run) = unsafe { (Arguments::new(face, site, words), || body(words)) };
    let (mut visit, given, code) = if observe::has_started() {
        let given = arguments.given_handles();
        let visit = observe::enter(describe(&arguments, given.clone()), None);
        (visit, given, run())
    } else {
        let (began, code) = (clock::nanoseconds(), run());
        if !observe::has_started() {
            return code;
        }
        (observe::enter(describe(&arguments, Vec::new()), Some(began)), Vec::new(), code)
    };
    visit.outcome = conclude(&arguments, given, code == 0);
    code
}

fn describe(arguments: &Arguments, given: Vec<u32>) -> Call {
    let site = arguments.site;
    Call {
        name: site.name,
        role: site.role,
        comm: arguments.comm(),
        work: work::of(arguments).unwrap_or_default(),
        given,
    }
}

fn conclude(arguments: &Arguments, given: Vec<u32>, succeeded: bool) -> Outcome {
    let changed = given.into_iter().zip(arguments.given_handles()).filter(|(before, after)| before != after);
    let mut outcome = Outcome { succeeded, freed: changed.map(|(before, _)| before).collect(), made: Vec::new() };
    if succeeded {
        let is_new = |kind| kind != Kind::Comm || arguments.site.operation != "comm_get_parent";
        for (mark, word) in arguments.marked() {
            if let Mark::Made(kind) = mark {
                outcome.made.extend(arguments.handle_at(kind, word, 0).filter(|_| is_new(kind)));
            }
        }
        work::expose_window(arguments);
    }
    outcome
}
