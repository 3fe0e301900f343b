//! `completions`, `man` and `schema`.

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::args::Cli;

pub const SCHEMA: &str = include_str!("../../assets/frame.schema.json");

/// Without the commands that only the program itself runs.
fn public_command() -> clap::Command {
    let all = Cli::command();
    let public = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    clap::Command::new("rocount-top")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .long_about(all.get_long_about().cloned().unwrap_or_default())
        .after_help(all.get_after_help().cloned().unwrap_or_default())
        .args(all.get_arguments().cloned())
        .subcommands(public)
}

pub fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public_command(), "rocount-top", &mut script);
    // The generator for bash spells a name with a hyphen in two ways, and then finds no subcommand.
    String::from_utf8_lossy(&script).replace("rocount__subcmd__top", "rocount__top").into_bytes()
}

/// One page for all commands.
pub fn man_page() -> Vec<u8> {
    let command = public_command();
    let mut page = Vec::new();
    let man = Man::new(command.clone());
    let sections = [
        Man::render_title,
        Man::render_name_section,
        Man::render_synopsis_section,
        Man::render_description_section,
        Man::render_options_section,
    ];
    for render in sections {
        render(&man, &mut page).expect("writing to memory succeeds");
    }

    let mut rest = Roff::new();
    rest.control("SH", ["COMMANDS"]);
    for own in command.get_subcommands() {
        rest.control("SS", [own.get_name()])
            .text([roman(own.get_about().map(ToString::to_string).unwrap_or_default())]);
        for argument in own.get_arguments() {
            let value = argument
                .get_value_names()
                .filter(|_| argument.get_action().takes_values())
                .and_then(|names| names.first());
            let words = argument
                .get_long()
                .map(|name| format!("--{name}"))
                .into_iter()
                .chain(value.map(ToString::to_string));
            rest.control("TP", []).text([bold(Vec::from_iter(words).join(" "))]);
            rest.text([roman(argument.get_help().map(ToString::to_string).unwrap_or_default())]);
        }
    }
    rest.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in
        command.get_after_help().map(ToString::to_string).unwrap_or_default().lines().skip(1)
    {
        rest.text([roman(line.trim_start())]);
    }
    rest.control("fi", []).control("SH", ["FILES"]);
    rest.text([roman("config.toml, presets/ and themes/ under $XDG_CONFIG_HOME/rocount-top/. The manual is in /usr/share/doc/rocount-top/.")]);
    page.extend(rest.to_roff().bytes());
    page
}
