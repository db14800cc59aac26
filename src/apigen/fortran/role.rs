//! What a C parameter is in Fortran. That follows from its C type, so a new kind needs no rule here unless its type
//! hides something: a truth value, an index, the length of an array of handles.

use crate::export::Argument;
use crate::kinds::CParameter;

/// How a number, a handle or a status is declared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Scalar,
    Array,
    /// The kind does not say, so the module accepts both.
    Either,
}

/// The kind of handle is the name of its type in `ffi/arg`, and a length is Rust over the entry's parameters.
#[derive(Clone, PartialEq, Eq)]
pub enum Role {
    /// Only C has it.
    Absent,
    Value,
    /// Numbers that C can use where they are.
    Numbers(Shape),
    /// The same, or `MPI_UNWEIGHTED`, `MPI_WEIGHTS_EMPTY` or `MPI_ERRCODES_IGNORE`.
    NumbersOrSentinel,
    /// An `MPI_Aint` in C, but an `INTEGER` in the Fortran of MPI-1.
    Narrow(Shape),
    NarrowResult,
    /// Counted from 1. An array's length is the parameter before it.
    Index(Shape),
    /// The characters that a string has room for. C counts the final null too if this is true.
    Room(bool),
    Choice,
    /// C stores an address there, but Fortran passes the buffer itself.
    UnusedChoice,
    /// An address as a result, which may also be a `TYPE(C_PTR)`.
    BasePointer,
    /// An attribute's value or a callback's state.
    Word,
    Procedure,
    Status(Shape),
    Handle(&'static str),
    OutHandle(&'static str),
    InOutHandle(&'static str),
    Handles(&'static str, String),
    Text,
    OutText,
    Commands,
    Arguments,
    ArgumentTable,
}

const NUMBER_TYPES: [&str; 7] = ["int", "int[3]", "double", "MPI_Aint", "MPI_Count", "MPI_Offset", "MPI_Fint"];

/// The calls of MPI-1 whose addresses, attribute values and states are plain integers.
pub const OF_MPI_1: [&str; 10] = [
    "address",
    "type_extent",
    "type_lb",
    "type_ub",
    "type_hvector",
    "type_hindexed",
    "type_struct",
    "attr_put",
    "attr_get",
    "keyval_create",
];

/// `stem` is the routine's name in lower case without `MPI_`. `None` means that Fortran has no such parameter.
pub fn of(stem: &str, position: usize, argument: &Argument, parameter: &CParameter) -> Option<Role> {
    let (base, stars, name) = (parameter.ctype.base.as_str(), parameter.ctype.stars, parameter.name.as_str());
    let is = |kind| argument.kind.contains(kind);
    let handle = parameter.ctype.handle_kind();
    Some(match (base, stars) {
        _ if is("MainArguments") || is("CommandLine") => Role::Absent,
        (_, 0) if handle.is_some() => Role::Handle(handle?),
        (_, 1) if handle.is_some() => match array_length(stem, position, handle?) {
            Some(length) => Role::Handles(handle?, length),
            None if shape(argument, parameter) == Shape::Array => return None,
            None if is("Out") || is("Form") || is("CollectiveForm") => Role::OutHandle(handle?),
            None => Role::InOutHandle(handle?),
        },
        ("MPI_Status", 1) => Role::Status(if is("Statuses") { Shape::Array } else { Shape::Scalar }),
        ("char", 1) if parameter.ctype.is_const => Role::Text,
        ("char", 1) => Role::OutText,
        ("char", 2) if stem == "comm_spawn" => Role::Arguments,
        ("char", 2) if stem == "comm_spawn_multiple" => Role::Commands,
        ("char", 3) if stem == "comm_spawn_multiple" => Role::ArgumentTable,
        ("void", 1) if matches!(name, "extra_state" | "attribute_val") => Role::Word,
        ("void", 1) if stem.contains("detach") && stem.contains("buffer") => Role::UnusedChoice,
        ("void", 1) if is("OutAddress") || name == "baseptr" => Role::BasePointer,
        ("void", 1) => Role::Choice,
        (_, 1) if base.ends_with("_function") => Role::Procedure,
        (_, 0 | 1) if NUMBER_TYPES.contains(&base) => number(stem, position, argument, parameter),
        _ => return None,
    })
}

fn number(stem: &str, position: usize, argument: &Argument, parameter: &CParameter) -> Role {
    let (ctype, shape) = (&parameter.ctype, shape(argument, parameter));
    let takes_sentinels = stem.starts_with("dist_graph_") || stem.starts_with("comm_spawn");
    match (stem, position) {
        ("info_get", 2) => Role::Room(false),
        ("info_get_string", 2) | ("session_get_nth_pset", 3) => Role::Room(true),
        _ if ctype.base == "MPI_Aint" && OF_MPI_1.contains(&stem) => {
            if ctype.stars == 1 && shape == Shape::Scalar {
                Role::NarrowResult
            } else {
                Role::Narrow(shape)
            }
        }
        _ if ctype.stars == 0 => Role::Value,
        _ if argument.kind.contains("Index") => Role::Index(shape),
        _ if takes_sentinels && shape != Shape::Scalar => Role::NumbersOrSentinel,
        _ => Role::Numbers(shape),
    }
}

fn shape(argument: &Argument, parameter: &CParameter) -> Shape {
    let is_any = |kinds: &[&str]| kinds.iter().any(|kind| argument.kind.contains(kind));
    if parameter.ctype.stars == 0 || is_any(&["Out", "MaybeOut", "InOut"]) {
        Shape::Scalar
    } else if parameter.ctype.is_const || is_any(&["OutArray", "InOutArray"]) || parameter.name.starts_with("array_of")
    {
        Shape::Array
    } else {
        Shape::Either
    }
}

/// The number of handles in an array, by the positions that the standard gives the arguments.
fn array_length(stem: &str, position: usize, kind: &str) -> Option<String> {
    let length = match (kind, stem, position) {
        ("Request", _, 1) if ["all", "any", "some"].iter().any(|end| stem.ends_with(end)) => "length(p0)",
        ("Type", "type_create_struct" | "type_struct", 3) => "length(p0)",
        ("Type", "type_get_contents", 6) => "length(p3)",
        ("Type", _, 3) if stem.contains("neighbor_alltoallw") => "degrees::<ThisAbi>(p8).1",
        ("Type", _, 7) if stem.contains("neighbor_alltoallw") => "degrees::<ThisAbi>(p8).0",
        ("Type", _, 3) if stem.contains("alltoallw") => "peers_sent_to::<ThisAbi>(p0, p8)",
        ("Type", _, 7) if stem.contains("alltoallw") => "peers::<ThisAbi>(p8)",
        ("Info", "comm_spawn_multiple", 4) => "length_at_root::<ThisAbi>(p0, p5, p6)",
        _ => return None,
    };
    Some(length.into())
}
