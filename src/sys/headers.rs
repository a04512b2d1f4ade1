//! Has the C compiler judge claims about a library's real header. `CC` may name a cross compiler.

use std::process::Command;

/// Claims that these fields of a Rust struct have the offsets of their namesakes in a C struct.
macro_rules! offsets {
    ($rust:ty = $c:literal { $($field:ident: $c_field:ident),* }) => {
        vec![$(format!("offsetof({}, {}) == {}", $c, stringify!($c_field), std::mem::offset_of!($rust, $field))),*]
    };
}
pub(crate) use offsets;

/// The compiler's complaints, if any claim is false.
pub fn compile(header: &str, claims: &[String]) -> Result<(), String> {
    let mut source = format!("#include <stddef.h>\n#include <{header}>\n");
    source.extend(claims.iter().map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n")));
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("claims.c"), source).unwrap();
    let words = shlex::split(&std::env::var("CC").unwrap_or("cc".to_owned())).unwrap();
    let mut compiler = Command::new(&words[0]);
    let output = compiler.args(&words[1..]).args(["-c", "claims.c"]).current_dir(&folder).output();
    let output = output.expect("this test needs a C compiler");
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

#[track_caller]
pub fn require(header: &str, claims: &[String]) {
    compile(header, claims).unwrap_or_else(|complaints| panic!("{complaints}"));
}
