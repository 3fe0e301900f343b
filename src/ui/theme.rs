//! Colours, by what they mean.

use std::env;
use std::path::PathBuf;

use ratatui::style::{Color, Modifier, Style};
use serde::{Deserialize, Deserializer};
use strum::EnumCount;

use crate::model::{
    Event, FindingKind, GapKind, InputContext, InputError, Metric, Severity, Unit, VerdictKind,
};
use crate::os::named_files::NamedFiles;
use crate::os::toml_file;

const BUILT_IN: [(&str, &str); 4] = [
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("colourblind", include_str!("../../themes/colourblind.toml")),
    ("mono", include_str!("../../themes/mono.toml")),
];

/// Defines [`Tone`], and the `[colors]` table of a theme file, which has a key for each tone.
macro_rules! tones {
    ($($tone:ident: $key:ident,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, EnumCount)]
        pub enum Tone { $($tone,)* }

        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct ColorTable { $($key: Option<FileColor>,)* heat: Vec<FileColor> }

        impl ColorTable {
            fn by_tone(&self) -> [&Option<FileColor>; Tone::COUNT] { [$(&self.$key,)*] }
        }
    };
}

tones! {
    Background: background, Selection: selection,
    Text: text, Muted: muted, Faint: faint, Accent: accent,
    Good: good, Warning: warning, Danger: danger,
    Activity: activity, Compute: compute, Memory: memory,
    Power: power, Temperature: temperature, Link: link,
}

impl Tone {
    pub fn of_event(event: &Event) -> Self {
        match event.severity {
            Severity::Info => Self::Accent,
            Severity::Warning => Self::Warning,
            Severity::Error => Self::Danger,
        }
    }

    pub fn of_finding(kind: FindingKind) -> Self {
        if kind == FindingKind::Hung { Self::Danger } else { Self::Warning }
    }

    pub fn of_gap(kind: GapKind) -> Self {
        match kind {
            GapKind::Unsupported | GapKind::NotScheduled | GapKind::Asleep => Self::Muted,
            _ => Self::Warning,
        }
    }

    pub fn of_verdict(kind: VerdictKind) -> Self {
        match kind {
            VerdictKind::Idle => Self::Muted,
            VerdictKind::ComputeBound => Self::Compute,
            VerdictKind::MemoryBound => Self::Memory,
            VerdictKind::LinkBound => Self::Link,
            VerdictKind::Mixed => Self::Text,
            VerdictKind::Underused | VerdictKind::Throttled => Self::Warning,
        }
    }

    /// By the unit, or else by the family of the name: a vendor's counter declares no subject.
    pub fn of_metric(metric: &Metric) -> Self {
        let is_in = |families: &[&str]| families.iter().any(|it| metric.name.starts_with(it));
        match metric.unit {
            Unit::Watts | Unit::Joules | Unit::Volts | Unit::Amperes => Self::Power,
            Unit::Celsius | Unit::Rpm => Self::Temperature,
            _ if is_in(&["throttle", "ecc."]) => Self::Temperature,
            _ if is_in(&["xgmi.", "XGMI_", "pcie.", "nvlink."]) => Self::Link,
            Unit::Bytes | Unit::BytesPerSecond => Self::Memory,
            _ if is_in(&["mem.", "l1.", "l2.", "TCC", "TCP", "GL2C"]) => Self::Memory,
            _ if metric.is_sensor() => Self::Activity,
            _ => Self::Compute,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Theme {
    pub name: String,
    colors: [Color; Tone::COUNT],
    heat: Vec<Color>,
}

impl Theme {
    pub fn color(&self, tone: Tone) -> Color {
        self.colors[tone as usize]
    }

    /// Where a theme has no colour for a tone, weight carries the meaning instead.
    pub fn style(&self, tone: Tone) -> Style {
        match (tone, self.color(tone)) {
            (Tone::Selection, Color::Reset) => Style::new().add_modifier(Modifier::REVERSED),
            (Tone::Selection | Tone::Background, color) => Style::new().bg(color),
            (Tone::Muted | Tone::Faint, Color::Reset) => Style::new().add_modifier(Modifier::DIM),
            (Tone::Accent | Tone::Warning | Tone::Danger, Color::Reset) => {
                Style::new().add_modifier(Modifier::BOLD)
            }
            (_, color) => Style::new().fg(color),
        }
    }

    /// The background with a little of `tone` in it, where both are known as RGB.
    pub fn tint(&self, tone: Tone, share: f64) -> Option<Color> {
        blend(self.color(Tone::Background), self.color(tone), share)
    }

    /// `level` runs from 0 to 1.
    pub fn heat(&self, level: f64) -> Color {
        let position = level.clamp(0.0, 1.0) * (self.heat.len() - 1) as f64;
        let low = self.heat[position.floor() as usize];
        let high = self.heat[position.ceil() as usize];
        blend(low, high, position.fract()).unwrap_or(self.heat[position.round() as usize])
    }

    fn overlay(mut self, file: ColorTable) -> Self {
        for (color, given) in self.colors.iter_mut().zip(file.by_tone()) {
            *color = given.as_ref().map_or(*color, |given| given.0);
        }
        if !file.heat.is_empty() {
            self.heat = file.heat.into_iter().map(|stop| stop.0).collect();
        }
        self
    }
}

#[derive(Deserialize)]
struct ThemeFile {
    base: Option<String>,
    #[serde(default)]
    colors: ColorTable,
}

struct FileColor(Color);

impl<'de> Deserialize<'de> for FileColor {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        toml_file::parsed(value, parse_color).map(Self)
    }
}

fn blend(from: Color, to: Color, share: f64) -> Option<Color> {
    let (Color::Rgb(r0, g0, b0), Color::Rgb(r1, g1, b1)) = (from, to) else { return None };
    let mix = |a: u8, b: u8| (f64::from(a) + (f64::from(b) - f64::from(a)) * share).round() as u8;
    Some(Color::Rgb(mix(r0, r1), mix(g0, g1), mix(b0, b1)))
}

fn parse_color(text: &str) -> Result<Color, InputError> {
    let name = text.to_lowercase();
    let forms = r##""#rrggbb", a name, "0" to "255" or "default""##;
    match name.as_str() {
        "default" => Ok(Color::Reset),
        // Ratatui slices hex digits by bytes, so it gets only ASCII.
        name if name.is_ascii()
            && let Ok(color) = name.parse() =>
        {
            Ok(color)
        }
        _ => Err(format!("'{text}' is not a colour; use {forms}").into()),
    }
}

pub struct Themes(NamedFiles);

impl Themes {
    pub fn under(config_directory: Option<PathBuf>) -> Self {
        Self(NamedFiles::new("theme", &BUILT_IN, config_directory))
    }

    pub fn names(&self) -> Vec<String> {
        self.0.names()
    }

    /// `NO_COLOR` changes only the default: by its convention, a theme that the user names wins.
    pub fn chosen(&self, name: Option<&str>) -> Result<Theme, InputError> {
        let no_color = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        self.load(name.unwrap_or(if no_color { "mono" } else { "dark" }))
    }

    /// A theme takes whatever it leaves out from its `base`, a built-in theme.
    pub fn load(&self, name: &str) -> Result<Theme, InputError> {
        let name = match name.trim().to_lowercase().as_str() {
            "monochrome" => "mono".into(),
            "colorblind" | "colour-blind" | "color-blind" => "colourblind".into(),
            other => other.to_owned(),
        };
        let file: ThemeFile = self.0.load(&name)?;
        let base = self.0.load_built_in(file.base.as_deref().unwrap_or("dark"));
        let base: ThemeFile = base.at("base").at(format_args!("theme {name}"))?;
        let blank = Theme { name, colors: [Color::Reset; Tone::COUNT], heat: vec![Color::Reset] };
        Ok(blank.overlay(base.colors).overlay(file.colors))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Tree;

    #[test]
    fn a_users_theme_builds_on_a_built_in_one() {
        let tree = Tree::new();
        let messy = "\u{feff}Base = 'Light'\r\n[Colors]\r\nACCENT = ' #FF0000 '\r\n";
        tree.write("themes/Paper.TOML", messy);
        tree.write("themes/typo.toml", "colors.acent = 'red'");
        tree.write("themes/odd.toml", "colors.text = '#ééé'");
        let themes = Themes::under(Some(tree.path().into()));
        let paper = themes.load("paper").unwrap();
        assert_eq!(paper.color(Tone::Accent), Color::Rgb(255, 0, 0));
        assert_eq!(paper.color(Tone::Text), themes.load("light").unwrap().color(Tone::Text));
        let error = |name| themes.load(name).unwrap_err().to_string();
        assert!(error("typo").ends_with("unknown key 'acent'; the nearest is 'accent'"));
        assert!(error("odd").contains("colors.text: '#ééé' is not a colour"));
    }

    /// WCAG's contrast ratio.
    fn contrast(a: Color, b: Color) -> f64 {
        let luminance = |color| {
            let Color::Rgb(r, g, b) = color else { panic!("{color} is not RGB") };
            let linear = |c: u8| ((f64::from(c) / 255.0 + 0.055) / 1.055).powf(2.4);
            0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05
        };
        (luminance(a) / luminance(b)).max(luminance(b) / luminance(a))
    }

    #[test]
    fn text_is_legible_in_every_built_in_colour_theme() {
        for name in ["dark", "light", "colourblind"] {
            let theme = Themes::under(None).load(name).unwrap();
            for tone in
                [Tone::Text, Tone::Muted, Tone::Accent, Tone::Good, Tone::Warning, Tone::Danger]
            {
                let ratio = contrast(theme.color(tone), theme.color(Tone::Background));
                assert!(ratio >= 4.5, "{name} {tone:?} {ratio}");
            }
        }
    }
}
