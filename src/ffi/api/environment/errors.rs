//! Error handlers, classes and codes.

use ferrule_engine::handle::Handle;
use ferrule_engine::object::errhandler;
use ferrule_engine::{Code, Error, Result, error, require, with};

use crate::Abi;
use crate::arg::*;

/// For: Comm, Win, File, Session.
/// Also: MPI_Errhandler_create.
pub fn create_errhandler<H: Handle>(function: ErrorFunction<H>, errhandler: Out<Errhandler>) -> Result<()> {
    errhandler.set(with(|engine| engine.add_errhandler(H::KIND, function.0)))
}

/// For: Comm, Win, File, Session.
/// Also: MPI_Errhandler_set.
pub fn set_errhandler<H: Handle>(handle: H, errhandler: Errhandler) -> Result<()> {
    with(|engine| engine.set_errhandler(handle, errhandler))
}

/// For: Comm, Win, File, Session.
/// Also: MPI_Errhandler_get.
pub fn get_errhandler<H: Handle>(handle: H, errhandler: Out<Errhandler>) -> Result<()> {
    errhandler.set(with(|engine| engine.get_errhandler(handle))?)
}

/// For: Comm, Win, File, Session.
pub fn call_errhandler<A: Abi, H: Handle>(handle: H, errorcode: Int) -> Result<()> {
    let code = code_from_c::<A>(errorcode).unwrap_or(Code::User(errorcode));
    let meaning =
        with(|engine| engine.object(handle).map(drop).map(|()| engine.error_string(code).unwrap_or_default()))?;
    let meaning = meaning.split(';').next().unwrap_or_default();
    let error = Error::with_code(code, format!("the program raised error {errorcode} ({meaning})"));
    errhandler::raise(&error, &format!("MPI_{:?}_call_errhandler", H::KIND), handle.number(), errorcode.max(1));
    Ok(())
}

pub fn errhandler_free(errhandler: InOut<Errhandler>) -> Result<()> {
    with(|engine| engine.free_errhandler(errhandler.value))?;
    errhandler.set(Errhandler::NULL)
}

/// Every number up to `MPI_ERR_LASTCODE` is taken as a predefined code, though only classes are ever returned.
fn is_spare<A: Abi>(code: Code) -> bool {
    matches!(code, Code::User(number) if (0..=A::MPI_ERR_LASTCODE).contains(&number))
}

pub fn error_class<A: Abi>(errorcode: ErrorCode, errorclass: Out<ErrorCode>) -> Result<()> {
    let class_of = |code| if is_spare::<A>(code) { Ok(code) } else { with(|engine| engine.error_class(code)) };
    errorclass.set(errorcode.map(class_of).transpose()?)
}

pub fn error_string<A: Abi>(
    limits: Limits,
    errorcode: ErrorCode,
    string: OutText,
    resultlen: Out<Natural>,
) -> Result<()> {
    let text = match errorcode {
        None => "MPI_SUCCESS: no error".into(),
        Some(code) if is_spare::<A>(code) => {
            format!("error code {}, which Ferrule never returns", code_to_c::<A>(code))
        }
        Some(code @ Code::Class(_)) => abridged(with(|engine| engine.error_string(code))?, limits.error_string),
        Some(code) => with(|engine| engine.error_string(code))?,
    };
    resultlen.set(string.set(&text, limits.error_string)?)
}

/// Fits a message and its null into `room` bytes by dropping its middle: a long name there must not push out the cause.
fn abridged(text: String, room: usize) -> String {
    const GAP: &str = "...";
    if c_bytes(&text).len() < room {
        return text;
    }
    let half = room.saturating_sub(GAP.len() + 1) / 2;
    [&text[..text.floor_char_boundary(half)], GAP, &text[text.ceil_char_boundary(text.len() - half)..]].concat()
}

fn not_success(code: ErrorCode, name: Name) -> Result<Code> {
    code.ok_or_else(|| error!(Arg, "{name} is MPI_SUCCESS, which is not an error"))
}

pub fn add_error_class<A: Abi>(errorclass: Out<ErrorCode>) -> Result<()> {
    errorclass.set(Some(with(|engine| engine.add_error_code(None, A::MPI_ERR_LASTCODE))?))
}

pub fn add_error_code<A: Abi>(errorclass: ErrorCode, errorcode: Out<ErrorCode>) -> Result<()> {
    let class = not_success(errorclass, "errorclass")?;
    errorcode.set(Some(with(|engine| engine.add_error_code(Some(class), A::MPI_ERR_LASTCODE))?))
}

pub fn add_error_string(limits: Limits, errorcode: ErrorCode, string: Text) -> Result<()> {
    let (code, len, longest) = (not_success(errorcode, "errorcode")?, c_bytes(&string).len(), limits.error_string);
    require!(len <= longest, Arg, "string has {len} characters, but must have at most {longest}");
    with(|engine| engine.set_error_string(code, Some(string)))
}

pub fn remove_error_class(errorclass: ErrorCode) -> Result<()> {
    with(|engine| engine.remove_error_code(not_success(errorclass, "errorclass")?, true))
}

pub fn remove_error_code(errorcode: ErrorCode) -> Result<()> {
    with(|engine| engine.remove_error_code(not_success(errorcode, "errorcode")?, false))
}

pub fn remove_error_string(errorcode: ErrorCode) -> Result<()> {
    with(|engine| engine.set_error_string(not_success(errorcode, "errorcode")?, None))
}
