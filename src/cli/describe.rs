//! `completions`, `man` and `schema`.

use clap::Arg;
use clap::builder::StyledStr;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::flags::public_command;

const FILES: &str = "config.toml, presets/ and themes/ under $XDG_CONFIG_HOME/rocount-top/. \
                     The manual is in /usr/share/doc/rocount-top/.";

#[derive(Debug, Clone, Copy, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Schema {
    Frame,
    Report,
}

impl Schema {
    pub fn text(self) -> &'static str {
        match self {
            Self::Frame => include_str!("../../assets/frame.schema.json"),
            Self::Report => include_str!("../../assets/report.schema.json"),
        }
    }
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

    let mut roff = Roff::new();
    roff.control("SH", ["COMMANDS"]);
    for subcommand in command.get_subcommands() {
        roff.control("SS", [subcommand.get_name()]).text([roman(plain(subcommand.get_about()))]);
        for argument in subcommand.get_arguments() {
            roff.control("TP", []).text([bold(usage(argument))]);
            roff.text([roman(plain(argument.get_help()))]);
        }
    }
    roff.control("SH", ["EXAMPLES"]).control("nf", []);
    for example in plain(command.get_after_help()).lines().skip(1) {
        roff.text([roman(example.trim_start())]);
    }
    roff.control("fi", []).control("SH", ["FILES"]).text([roman(FILES)]);
    page.extend(roff.to_roff().bytes());
    page
}

/// `--from TIME`
fn usage(argument: &Arg) -> String {
    let mut words = Vec::from_iter(argument.get_long().map(|name| format!("--{name}")));
    if argument.get_action().takes_values()
        && let Some([value, ..]) = argument.get_value_names()
    {
        words.push(value.to_string());
    }
    words.join(" ")
}

fn plain(text: Option<&StyledStr>) -> String {
    text.map(ToString::to_string).unwrap_or_default()
}
