//! The launcher shares only `ferrule-protocol` and stateless crates with the library.

use std::collections::BTreeSet;
use std::process::Command;

#[test]
fn the_launcher_links_no_layer_of_the_library() {
    let arguments = "tree --frozen --package ferrule-cli --edges normal --prefix none";
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo.args(arguments.split(' ')).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    let ours: BTreeSet<_> = tree.lines().filter_map(|line| line.strip_prefix("ferrule-")?.split(' ').next()).collect();
    assert_eq!(ours, ["cli", "datatype", "protocol", "sys"].into(), "move what the launcher needs to ferrule-protocol");
}
