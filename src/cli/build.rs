//! The commands list and check the library's tunables, and do not link the library.

fn main() {
    ferrule_apigen::build_tunables(&["cli", "datatype", "protocol", "sys"]);
}
