//! Has the linker put the code that the live view runs side by side.
//!
//! The kernel maps a program 64 KiB at a time, so scattered code is resident several times over.
//! A name in `live.txt` that has gone matches nothing, and costs only memory.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=assets/link/live.txt");
    let setting = |name| env::var(name).unwrap_or_default();
    // Mold and gold take no such script.
    let flags = setting("CARGO_ENCODED_RUSTFLAGS") + &setting("RUSTC_LINKER");
    let has_other_linker =
        ["fuse-ld", "ld-path", "linker", "mold"].iter().any(|word| flags.contains(word));
    if setting("PROFILE") != "release" || has_other_linker {
        return Ok(());
    }
    let names = fs::read_to_string("assets/link/live.txt")?;
    let group = |names: &str| {
        let sections = names.lines().map(|name| format!(".text.{name}* .text.unlikely.{name}*\n"));
        format!("*({})", String::from_iter(sections))
    };
    let groups = String::from_iter(names.split("\n\n").map(group));
    let script = Path::new(&setting("OUT_DIR")).join("live.ld");
    fs::write(&script, format!("SECTIONS {{ .text.live : {{ {groups} }} }} INSERT BEFORE .text;"))?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
