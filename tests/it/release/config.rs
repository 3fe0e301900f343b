//! The release's config, themes and presets load and have the same effect.

use std::fs;

use vt100::{Color, MouseProtocolMode};

use super::expected::{assert_json, repeatable};
use super::{Workspace, data, parse, stdout};
use crate::support::Pty;

const VIEW: &str = "--demo --agent gpu0";

fn background(view: &Pty) -> Color {
    view.screen().cell(0, 0).unwrap().bgcolor()
}

fn view_with_variables(workspace: &Workspace, flags: &str, variables: &[(&str, &str)]) -> Pty {
    let view = workspace.view_with(&workspace.binary, &format!("{VIEW} {flags}"), |command| {
        command.env("TERM", "xterm");
        for (name, value) in variables {
            command.env(name, value);
        }
    });
    view.see(&["gpu0"]);
    view
}

#[test]
fn a_config_with_every_key_gives_the_same_frame() {
    let workspace = Workspace::empty();
    let run = workspace.run("stream --demo --agent gpu0,gpu5 --count 1");
    let frame = parse(&stdout(run.env("XDG_CONFIG_HOME", data("config"))));
    assert_json("config_frame", &repeatable(frame));
}

#[test]
fn the_saved_preset_is_found_under_home_without_xdg_config_home() {
    let workspace = Workspace::empty();
    let preset = "rocount-top/presets/saved.toml";
    workspace
        .tree
        .write(format!(".config/{preset}"), fs::read(data("config").join(preset)).unwrap());
    let mut run = workspace.run("snapshot --demo --agent gpu0 --preset saved");
    run.0.env_remove("XDG_CONFIG_HOME").env("HOME", workspace.tree.path());
    assert_json("saved_preset_frame", &repeatable(parse(&stdout(run))));
}

#[test]
fn a_config_with_every_key_sets_up_the_live_view() {
    let workspace = Workspace::empty();
    let directory = data("config");
    let variables = [("XDG_CONFIG_HOME", directory.to_str().unwrap())];
    let mut view = view_with_variables(&workspace, "", &variables);
    assert_eq!(background(&view), Color::Idx(52));
    assert!(view.screen().contents().is_ascii());
    assert_eq!(view.screen().mouse_protocol_mode(), MouseProtocolMode::None);
    // Alt-A opens the agent, and Q quits.
    view.press("\x1ba");
    view.see(&["METRIC"]);
    view.press("Q");
    view.finish();
}

#[test]
fn the_shipped_themes_load_as_a_users_own() {
    let workspace = Workspace::empty();
    for name in ["dark", "light", "colourblind", "mono"] {
        let theme = fs::read(data(&format!("shipped/themes/{name}.toml"))).unwrap();
        workspace.tree.write("rocount-top/themes/copy.toml", theme);
        let run = workspace.run("snapshot --demo --window 0 --theme copy");
        stdout(run.env("XDG_CONFIG_HOME", workspace.tree.path()));
    }
}

#[test]
fn colours_follow_the_environment() {
    let workspace = Workspace::empty();
    let shown = |flags, variables| background(&view_with_variables(&workspace, flags, variables));
    assert!(matches!(shown("", &[]), Color::Idx(_)));
    assert!(matches!(shown("", &[("COLORTERM", "truecolor")]), Color::Rgb(..)));
    assert!(matches!(shown("", &[("COLORTERM", "24bit")]), Color::Rgb(..)));
    assert_eq!(shown("", &[("NO_COLOR", "1")]), Color::Default);
    assert_ne!(shown("--theme dark", &[("NO_COLOR", "1")]), Color::Default);
}

/// Each action's name, with its default keys.
fn default_keys() -> Vec<(String, Vec<String>)> {
    let table = fs::read_to_string(data("inputs/default_keys.tsv")).unwrap();
    let mut actions = Vec::new();
    for line in table.lines() {
        let (action, keys) = line.split_once('\t').unwrap();
        actions.push((action.into(), keys.split(' ').map(String::from).collect()));
    }
    actions
}

/// Writes `keys.toml`, in which `taker` has `key`, `kept` has its defaults, and no other has any.
fn write_keys(workspace: &Workspace, taker: &str, key: &str, kept: Option<&str>) {
    let mut text = format!("[keys]\n{taker} = '{key}'\n");
    for (action, _) in default_keys() {
        if action != taker && Some(action.as_str()) != kept {
            text += &format!("{action} = []\n");
        }
    }
    workspace.tree.write("keys.toml", text);
}

/// Two actions cannot share a key, so a refusal shows whose default a key is.
#[test]
fn each_action_has_its_default_keys() {
    let workspace = Workspace::empty();
    let check = || workspace.run("list --arch gfx942 --config keys.toml");
    for (action, keys) in default_keys() {
        let taker = if action == "quit" { "help" } else { "quit" };
        for key in keys {
            write_keys(&workspace, taker, &key, None);
            stdout(check());
            write_keys(&workspace, taker, &key, Some(&action));
            let status = check().output().status;
            assert_eq!(status.code(), Some(2), "{key} is no longer a key of {action}");
        }
    }
}

#[test]
fn each_spelling_of_a_key_names_the_same_key() {
    let workspace = Workspace::empty();
    for (spelling, sequence) in [
        ("up", "\x1b[A"),
        ("down", "\x1b[B"),
        ("right", "\x1b[C"),
        ("left", "\x1b[D"),
        ("pageup", "\x1b[5~"),
        ("PageDown", "\x1b[6~"),
        ("home", "\x1b[H"),
        ("end", "\x1b[F"),
        ("enter", "\r"),
        ("esc", "\x1b"),
        ("tab", "\t"),
        ("backtab", "\x1b[Z"),
        ("space", " "),
        ("backspace", "\x7f"),
        ("delete", "\x1b[3~"),
        ("f1", "\x1bOP"),
        ("F12", "\x1b[24~"),
        ("ctrl-x", "\x18"),
        ("Ctrl+X", "\x18"),
        ("alt-x", "\x1bx"),
        ("X", "X"),
        ("-", "-"),
    ] {
        println!("{spelling} should quit");
        write_keys(&workspace, "quit", spelling, None);
        let mut view = workspace.view(&format!("{VIEW} --config keys.toml"));
        view.press(sequence);
        view.finish();
    }
}
