//! The import rule of `docs/architecture.md`, checked on the source. Unit tests are exempt.

use std::fs;
use std::path::Path;

use crate::support::repository;

/// Each module, and the paths in this crate that it may name besides its own.
const IMPORTS: [(&str, &[&str]); 8] = [
    ("model", &[]),
    ("os", &["model"]),
    ("analysis", &["model"]),
    ("sampler", &["model", "os"]),
    ("formats", &["model", "os"]),
    ("devices", &["model", "os", "sampler"]),
    ("feed", &["model", "os", "sampler", "devices", "analysis", "formats"]),
    (
        "ui",
        &[
            "model",
            "os",
            "analysis",
            "feed::Update",
            "feed::Command",
            "feed::History",
            "feed::replay::Control",
        ],
    ),
];

/// Each module, and the paths that it must not name although the table above would let it.
const FORBIDDEN: [(&str, &[&str]); 8] = [
    ("devices::amd", &["devices::nvidia", "devices::cpu", "devices::demo"]),
    ("devices::nvidia", &["devices::amd", "devices::cpu", "devices::demo"]),
    ("devices::cpu", &["devices::amd", "devices::nvidia", "devices::demo"]),
    ("devices::processes", &["devices::amd", "devices::nvidia"]),
    ("model", NO_IO),
    ("analysis", NO_IO),
    ("cli", &["api"]),
    ("api", &["cli", "ui"]),
];
const NO_IO: &[&str] = &[
    "std::fs",
    "std::env",
    "std::thread",
    "std::time::Instant",
    "SystemTime::now",
    "rustix",
    "tokio",
];

/// Crates that only one module may use.
const CONFINED: [(&str, &str); 5] = [
    ("clap", "cli"),
    ("hyper", "cli"),
    ("ratatui", "ui"),
    ("crossterm", "ui"),
    ("nvml_wrapper", "devices::nvidia"),
];

#[test]
fn src_has_the_nine_modules_and_nothing_else() {
    let entries = fs::read_dir(repository().join("src")).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    assert_eq!(
        names.join(" "),
        "analysis api cli devices feed formats lib.rs main.rs model os sampler testing ui"
    );
}

#[test]
fn every_import_follows_the_rule() {
    let mut violations = Vec::new();
    check_directory(&repository().join("src"), &[], &mut violations);
    assert!(violations.is_empty(), "\n{}", violations.join("\n"));
}

#[test]
fn each_kind_of_violation_is_found() {
    let cases = [
        ("model::gap", "use crate::os::sysfs;"),
        ("model::gap", "use super::super::{model::Frame, ui::App};"),
        ("sampler::engine", "fn f() { crate::analysis::Analyzer::default(); }"),
        ("ui::app", "use crate::feed::{\n    History,\n    ssh::{self, Hosts},\n};"),
        ("devices::nvidia::gpm", "use super::super::amd::Gpu;"),
        ("analysis::alerts", "use std::time::{Duration, Instant};"),
        ("formats::csv", "#[derive(clap::ValueEnum)]"),
    ];
    for (module, code) in cases {
        assert!(!violations_in(module, code).is_empty(), "{module}: {code}");
    }
    let allowed = "use crate::feed::{History, Update}; // not crate::cli\nuse super::theme::Tone;";
    assert_eq!(violations_in("ui::app", allowed), [""; 0]);
}

fn check_directory(directory: &Path, parents: &[&str], violations: &mut Vec<String>) {
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        if ["testing", "tests", "lib", "main"].contains(&name) {
            continue;
        }
        let module = if name == "mod" { parents.to_vec() } else { [parents, &[name]].concat() };
        if path.is_dir() {
            check_directory(&path, &module, violations);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            violations.extend(violations_in(&module.join("::"), code));
        }
    }
}

fn violations_in(module: &str, code: &str) -> Vec<String> {
    let mut violations = Vec::new();
    for path in paths_in(code) {
        let own_path = resolve(module, &path);
        let target = own_path.as_deref().unwrap_or(&path);
        let is_outside = |&(owner, allowed): &(&str, &[&str])| {
            is_within(module, owner)
                && !is_within(target, owner)
                && !allowed.iter().any(|one| is_within(target, one))
        };
        let is_forbidden = |&(owner, forbidden): &(&str, &[&str])| {
            is_within(module, owner) && forbidden.iter().any(|one| is_within(target, one))
        };
        let is_confined =
            |&(name, owner): &(&str, &str)| is_within(target, name) && !is_within(module, owner);
        if (own_path.is_some() && IMPORTS.iter().any(is_outside))
            || FORBIDDEN.iter().any(is_forbidden)
            || CONFINED.iter().any(is_confined)
        {
            violations.push(format!("{module} must not use {target}"));
        }
    }
    violations
}

fn is_within(path: &str, module: &str) -> bool {
    path.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// The path from the crate's root, if it begins with `crate` or `super`.
fn resolve(module: &str, path: &str) -> Option<String> {
    if let Some(rest) = path.strip_prefix("crate::") {
        return Some(rest.into());
    }
    let rest = path.trim_start_matches("super::");
    let levels = (path.len() - rest.len()) / "super::".len();
    let mut segments: Vec<_> = module.split("::").collect();
    segments.truncate(segments.len().saturating_sub(levels));
    segments.push(rest);
    (levels > 0).then(|| segments.join("::"))
}

/// Every path with a `::` in it, outside comments. `a::{b, c}` gives `a::b` and `a::c`.
fn paths_in(code: &str) -> Vec<String> {
    let lines = code.lines().map(|line| line.split("//").next().unwrap());
    let mut paths = Vec::new();
    let mut prefixes: Vec<String> = Vec::new();
    let mut word = String::new();
    for c in lines.flat_map(|line| line.chars().chain(['\n'])) {
        if c.is_alphanumeric() || c == '_' || c == ':' {
            word.push(c);
            continue;
        }
        let path = prefixes.concat() + &word;
        if c == '{' && word.ends_with("::") {
            prefixes.push(word.clone());
        } else if !word.is_empty() && path.contains("::") {
            paths.push(path);
        }
        if c == '}' {
            prefixes.pop();
        }
        word.clear();
    }
    paths
}
