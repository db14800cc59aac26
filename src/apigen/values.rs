//! An ABI's named values, read from its sources.

use syn::punctuated::Punctuated;
use syn::{Expr, ExprLit, ExprTuple, ExprUnary, Ident, ImplItem, Item, Lit, Token, Type, UnOp};

use crate::source;

pub struct Value {
    pub name: String,
    pub definition: Definition,
}

/// Values are written as in C.
pub enum Definition {
    /// `const MPI_NAME: Type = VALUE;`
    Constant { type_name: String, value: String },
    /// A table's row `(MPI_NAME, NUMBER)`.
    Number(String),
    /// A table's row `(MPI_NAME, symbol, ...)`: the address of an exported object.
    Address(String),
}

/// A constant, as `mpi.h` and `mpif.h` need it.
pub struct Constant {
    pub name: String,
    pub type_name: String,
    pub value: String,
}

/// Every value with a name of MPI's in a file below `src`. A table is a constant slice, or the arguments of a macro.
pub fn in_file(path: &str) -> Vec<Value> {
    source::parse(&source::root().join(path)).iter().flat_map(in_item).collect()
}

pub fn constants_in(path: &str) -> impl Iterator<Item = Constant> {
    in_file(path).into_iter().filter_map(|Value { name, definition }| match definition {
        Definition::Constant { type_name, value } => Some(Constant { name, type_name, value }),
        _ => None,
    })
}

fn in_item(item: &Item) -> Vec<Value> {
    match item {
        Item::Const(item) => match &*item.expr {
            Expr::Reference(slice) if let Expr::Array(rows) = &*slice.expr => table(&rows.elems),
            value => constant(&item.ident, &item.ty, value).into_iter().collect(),
        },
        Item::Impl(block) => {
            let associated = |item: &ImplItem| match item {
                ImplItem::Const(item) => constant(&item.ident, &item.ty, &item.expr),
                _ => None,
            };
            block.items.iter().filter_map(associated).collect()
        }
        Item::Macro(call) => call.mac.parse_body_with(Punctuated::parse_terminated).iter().flat_map(table).collect(),
        _ => Vec::new(),
    }
}

fn mpi_name(ident: &Ident) -> Option<String> {
    Some(ident.to_string()).filter(|name| name.starts_with("MPI"))
}

fn constant(ident: &Ident, declared: &Type, value: &Expr) -> Option<Value> {
    let name = mpi_name(ident)?;
    let Type::Path(declared) = declared else { panic!("the type of {name} must be a plain name") };
    let type_name = declared.path.segments.last()?.ident.to_string();
    Some(Value { definition: Definition::Constant { type_name, value: in_c(&name, value) }, name })
}

fn table(rows: &Punctuated<Expr, Token![,]>) -> Vec<Value> {
    let row = |row: &Expr| {
        let Expr::Tuple(ExprTuple { elems: cells, .. }) = row else { return None };
        let (Expr::Path(name), value) = (cells.get(0)?, cells.get(1)?) else { return None };
        let name = mpi_name(name.path.get_ident()?)?;
        let definition = if matches!(value, Expr::Path(_)) { Definition::Address } else { Definition::Number };
        Some(Value { definition: definition(in_c(&name, value)), name })
    };
    rows.iter().filter_map(row).collect()
}

/// A number keeps the base that it was written in.
fn in_c(name: &str, value: &Expr) -> String {
    match value {
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => {
            number.to_string().trim_end_matches(number.suffix()).replace('_', "")
        }
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => format!("-{}", in_c(name, expr)),
        Expr::Path(path) if let Some(last) = path.path.segments.last() => last.ident.to_string(),
        _ => panic!("the value of {name} must be an integer or a name"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<String> {
        let show = |Value { name, definition }| match definition {
            Definition::Constant { type_name, value } => format!("{name}: {type_name} = {value}"),
            Definition::Number(number) => format!("{name} = {number}"),
            Definition::Address(symbol) => format!("{name} = &{symbol}"),
        };
        syn::parse_file(text).unwrap().items.iter().flat_map(in_item).map(show).collect()
    }

    #[test]
    fn layout_and_comments_do_not_matter() {
        let text = "
            pub const MPI_A: c_int =
                -32_766; // wrapped
            /* const MPI_GONE: c_int = 1; */
            const OTHER: usize = 1 << 4;
            impl Constants for Abi { const MPI_B: isize = 0x10_isize; const MPI_C: c_int = Self::MPI_A; }
            const TABLE: &[(u32, u32)] = &[(MPI_D, 0x5800_0003), (OTHER, 1)];
            objects! { (MPI_E, ompi_e, 3) }";
        let expected = [
            "MPI_A: c_int = -32766",
            "MPI_B: isize = 0x10",
            "MPI_C: c_int = MPI_A",
            "MPI_D = 0x58000003",
            "MPI_E = &ompi_e",
        ];
        assert_eq!(read(text), expected);
    }

    #[test]
    #[should_panic(expected = "the value of MPI_A must be an integer or a name")]
    fn a_computed_value_is_refused_by_name() {
        read("const MPI_A: c_int = 1 << 4;");
    }
}
