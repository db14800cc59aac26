//! The kinds of parameter that only the calls of groups, communicators and topologies take.

use std::ffi::c_int;

use ferrule_engine::{Result, error, require};

use super::{Array, Dest, FromC, Name, Natural, OutArray, ToC};
use crate::Abi;

/// C: `int`
pub type Comparison = ferrule_engine::group::Comparison;

enumeration!(Comparison, Arg, {
    Identical = MPI_IDENT,
    Congruent = MPI_CONGRUENT,
    Similar = MPI_SIMILAR,
    Unequal = MPI_UNEQUAL,
});

/// C: `int`
pub type SplitType = ferrule_engine::constructors::split::SplitType;

impl<A: Abi> FromC<A, c_int> for SplitType {
    unsafe fn from_c(raw: c_int, name: Name) -> Result<Self> {
        let standard = [
            (A::MPI_COMM_TYPE_SHARED, Self::Shared),
            (A::MPI_COMM_TYPE_HW_GUIDED, Self::HardwareGuided),
            (A::MPI_COMM_TYPE_HW_UNGUIDED, Self::HardwareUnguided),
            (A::MPI_COMM_TYPE_RESOURCE_GUIDED, Self::ResourceGuided),
        ];
        let vendors = A::SPLIT_TYPES.iter().map(|&(value, resource)| (value, Self::Sharing(resource)));
        let found = standard.into_iter().chain(vendors).find(|(value, _)| *value == raw).map(|(_, kind)| kind);
        let names =
            "MPI_COMM_TYPE_SHARED, MPI_COMM_TYPE_HW_GUIDED, MPI_COMM_TYPE_HW_UNGUIDED, MPI_COMM_TYPE_RESOURCE_GUIDED";
        found.ok_or_else(|| error!(Arg, "{name} is {raw}, but must be one of {names}"))
    }
}

/// C: `int`
pub type TopologyKind = ferrule_engine::comm::topology::TopologyKind;

enumeration!(TopologyKind, Arg, { Cartesian = MPI_CART, Graph = MPI_GRAPH, Distributed = MPI_DIST_GRAPH });

/// `None` is `MPI_UNDEFINED`.
/// C: `T`
pub struct OrUndefined<T>(pub Option<T>);

impl<A: Abi, T: FromC<A, c_int>> FromC<A, c_int> for OrUndefined<T> {
    unsafe fn from_c(raw: c_int, name: Name) -> Result<Self> {
        // SAFETY: an integer holds no pointer.
        (raw != A::MPI_UNDEFINED).then(|| unsafe { T::from_c(raw, name) }).transpose().map(Self)
    }
}

impl<A: Abi, T: ToC<A, c_int>> ToC<A, c_int> for OrUndefined<T> {
    fn to_c(self, name: Name) -> Result<c_int> {
        self.0.map_or(Ok(A::MPI_UNDEFINED), |value| value.to_c(name))
    }
}

impl From<Option<usize>> for Dest {
    fn from(rank: Option<usize>) -> Self {
        Self(rank.map_or(ferrule_engine::PROC_NULL, |rank| rank as i32))
    }
}

/// Triplets of first rank, last rank and stride.
/// C: `int[3] *`
pub struct Ranges(pub Array<[i32; 3]>);

impl<A> FromC<A, [c_int; 3]> for [i32; 3] {
    unsafe fn from_c(raw: [c_int; 3], _: Name) -> Result<Self> {
        Ok(raw)
    }
}

impl<A> FromC<A, *mut [c_int; 3]> for Ranges {
    unsafe fn from_c(raw: *mut [c_int; 3], name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        unsafe { FromC::<A, _>::from_c(raw.cast_const(), name) }.map(Self)
    }
}

/// The weights of edges, `MPI_UNWEIGHTED` or `MPI_WEIGHTS_EMPTY`.
/// C: `const int *`
pub enum Weights {
    Unweighted,
    Empty(Name),
    Given(Array<Natural>),
}

impl<A: Abi> FromC<A, *const c_int> for Weights {
    unsafe fn from_c(raw: *const c_int, name: Name) -> Result<Self> {
        match raw as isize {
            address if address == A::UNWEIGHTED => Ok(Self::Unweighted),
            address if address == A::WEIGHTS_EMPTY => Ok(Self::Empty(name)),
            // SAFETY: passed on from the caller.
            _ => unsafe { FromC::<A, _>::from_c(raw, name) }.map(Self::Given),
        }
    }
}

impl Weights {
    pub fn read(&self, edges: usize) -> Result<Option<Vec<usize>>> {
        match self {
            Self::Unweighted => Ok(None),
            Self::Empty(_) if edges == 0 => Ok(Some(Vec::new())),
            Self::Empty(name) => Err(error!(Arg, "{name} is MPI_WEIGHTS_EMPTY, but there are {edges} edges")),
            Self::Given(weights) => weights.read(edges).map(Some),
        }
    }
}

/// Room for weights, unless the program declines them with one of the two constants.
/// C: `int *`
pub struct OutWeights(pub Option<OutArray<Natural>>);

impl<A: Abi> FromC<A, *mut c_int> for OutWeights {
    unsafe fn from_c(raw: *mut c_int, name: Name) -> Result<Self> {
        let is_wanted = ![A::UNWEIGHTED, A::WEIGHTS_EMPTY].contains(&(raw as isize));
        // SAFETY: passed on from the caller.
        is_wanted.then(|| unsafe { FromC::<A, _>::from_c(raw, name) }).transpose().map(Self)
    }
}

/// The string that tells concurrent calls on the same groups apart.
/// C: `const char *`
pub struct StringTag(pub String);

impl<A: Abi> FromC<A, *const std::ffi::c_char> for StringTag {
    unsafe fn from_c(raw: *const std::ffi::c_char, name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        let tag: String = unsafe { FromC::<A, _>::from_c(raw, name) }?;
        let (len, longest) = (super::c_bytes(&tag).len(), A::MPI_MAX_STRINGTAG_LEN as usize);
        require!(len <= longest, Arg, "{name} has {len} characters, but must have at most {longest}");
        Ok(Self(tag))
    }
}

impl super::Out<super::Comm> {
    /// Stores the new communicator, or the null one if there is an error instead.
    pub fn set_or_null(&self, outcome: Result<super::Comm>) -> Result<()> {
        self.set(outcome.as_ref().copied().unwrap_or(ferrule_engine::handle::Handle::NULL))?;
        outcome.map(drop)
    }
}
