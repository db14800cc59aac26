//! The faces' named values, read from the one-line declarations in their sources.

pub struct Value {
    pub name: String,
    /// The declared type, or nothing for a row of a table.
    pub declared: String,
    /// As C would write it.
    pub value: String,
}

/// Every `const MPI_NAME: Type = VALUE;` and `(MPI_NAME, VALUE...),` in a file below `src`.
pub fn in_file(path: &str) -> Vec<Value> {
    let parse = |line: &str| {
        let line = line.trim().trim_start_matches("pub ");
        let (name, declared, value) = match line.strip_prefix("const ") {
            Some(rest) => {
                let (name, rest) = rest.split_once(": ")?;
                let (declared, value) = rest.strip_suffix(';')?.split_once(" = ")?;
                (name, declared, value)
            }
            None => {
                line.strip_prefix('(')?.strip_suffix("),")?.split_once(", ").map(|(name, value)| (name, "", value))?
            }
        };
        name.starts_with("MPI").then(|| Value {
            name: name.into(),
            declared: declared.into(),
            value: if value.starts_with(char::is_alphabetic) { value.into() } else { value.replace('_', "") },
        })
    };
    crate::read(&crate::sources().join(path)).lines().filter_map(parse).collect()
}
