//! Merges flags over the config file.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::args::{Options, OutputFormat};
use super::config;
use super::config::{Config, Presets, read_pmc_file};
use crate::analysis::events::Alerts;
use crate::analysis::owner::{Mine, Owner};
use crate::devices::World;
use crate::devices::demo::DemoProvider;
use crate::feed::plan::Plan;
use crate::formats::{Checklist, Format, FrameFormat, junit};
use crate::model::formula::{Defines, check_names};
use crate::model::{Catalogue, Check, Failure, Frame, Pattern, Selection};
use crate::os::output::{Destination, Overwrite};
use crate::os::stderr::warn;
use crate::ui::{Keymap, Theme, Themes};

/// Prometheus seldom scrapes more often, and each query costs it something.
const FLEET_INTERVAL: Duration = Duration::from_secs(5);

pub struct Setup {
    pub options: Options,
    pub config: Config,
    pub plan: Plan,
    pub defines: Defines,
    pub owner: Owner,
    /// Checked by every command, so that a mistake in them shows at once.
    pub theme: Theme,
    pub keymap: Keymap,
}

impl Setup {
    pub fn new(options: Options) -> Result<Self, Failure> {
        let mut setup = Self::resolve(options).map_err(Failure::Usage)?;
        if setup.options.mine.take_if(|mine| *mine == Mine::Visible).is_some() {
            if setup.options.is_remote() {
                return Err(Failure::Usage("--mine=visible speaks of this machine alone".into()));
            }
            setup.plan.confine_to_visible(&setup.owner)?;
        }
        if !setup.plan.agents.is_empty() || setup.options.is_remote() {
            // Their indices count all GPUs of this machine, which a frame will not have.
            setup.owner.variables.clear();
        }
        Ok(setup)
    }

    fn resolve(mut options: Options) -> Result<Self, String> {
        if let Some(root) =
            options.root.as_ref().filter(|root| !root.is_dir() && !options.is_remote())
        {
            return Err(format!("--root: {} is not a directory", root.display()));
        }
        let (config, owner) = (Config::load(options.config.as_deref())?, Owner::of_this_process());
        options
            .mine
            .map_or(Ok(()), |mine| owner.check(mine))
            .map_err(|cause| format!("--mine: {cause}"))?;
        let (named, mut asked_for) = named_metrics(&mut options, &config)?;
        let given: Vec<_> =
            options.define.iter().map(|text| split_define(text)).collect::<Result<_, _>>()?;
        let definitions = [&config.defines[..], &given].concat();
        let defines = Defines::new(definitions.clone())?;
        let alerts = Alerts::new(&[&options.alert[..], &config.alerts].concat(), &defines)?;

        let mut selection = Selection::new(options.all, named)
            .with_needs(defines.needs()?)
            .keeping(alerts.inputs());
        // Simulated events cost nothing.
        selection.is_listening = options.events || options.demo.is_some();
        // Those of the config wait to be selected, so that they start no counter unasked.
        for (name, _) in &given {
            selection.set(None, name, true);
            asked_for.push(Pattern::new(name));
        }
        let demo =
            options.demo.map(|scenario| DemoProvider { scenario, seed: options.seed.unwrap_or(0) });
        let usual_interval =
            if options.prometheus.is_some() { FLEET_INTERVAL } else { config.interval };
        let plan = Plan {
            world: World {
                root: options.root.clone().unwrap_or("/".into()),
                smi: options.smi.unwrap_or(config.smi),
                demo,
            },
            agents: names(&options.agent).map(String::from).collect(),
            interval: options.interval.unwrap_or(usual_interval),
            selection,
            asked_for,
            defines: definitions,
            typed_alerts: options.alert.clone(),
            configured_alerts: config.alerts.clone(),
            thresholds: config.thresholds.clone(),
        };
        let theme = options.theme.as_deref().or(config.theme.as_deref());
        Ok(Self {
            theme: Themes::under(config::directory()).chosen(theme)?,
            keymap: Keymap::with(&config.keys)
                .map_err(|cause| format!("config: [keys]: {cause}"))?,
            plan,
            defines,
            owner,
            options,
            config,
        })
    }

    pub fn refuse_demo(&self, command: &str) -> Result<(), Failure> {
        let refusal = |_| {
            Err(Failure::Usage(format!("{command} examines real hardware, so it has no --demo")))
        };
        self.options.demo.map_or(Ok(()), refusal)
    }

    /// `None` stands for JUnit, which only a command that checks something can give.
    pub fn check_format(&self, default: Format) -> Result<Option<Format>, Failure> {
        Ok(match self.options.format {
            None => Some(default),
            Some(OutputFormat::Json) => Some(Format::Json),
            Some(OutputFormat::Csv) => Some(Format::Csv),
            Some(OutputFormat::Text) => Some(Format::Text),
            Some(OutputFormat::Junit) => None,
            Some(OutputFormat::Prometheus | OutputFormat::Perfetto) => {
                return Err(Failure::Usage(
                    "this --format is only for snapshot, stream, record and export".into(),
                ));
            }
        })
    }

    pub fn format(&self, default: Format) -> Result<Format, Failure> {
        let refusal =
            || Failure::Usage("--format junit is only for stat, selftest and doctor".into());
        self.check_format(default)?.ok_or_else(refusal)
    }

    pub fn frame_format(&self, default: Format) -> Result<FrameFormat, Failure> {
        Ok(match self.options.format {
            Some(OutputFormat::Prometheus | OutputFormat::Perfetto) if self.options.is_remote() => {
                return Err(Failure::Usage("this --format takes the frames of one machine".into()));
            }
            Some(OutputFormat::Prometheus) => FrameFormat::Prometheus(
                self.options.metric_names.unwrap_or_default(),
                Default::default(),
            ),
            Some(OutputFormat::Perfetto) => FrameFormat::Trace(Default::default()),
            _ => FrameFormat::Plain { format: self.format(default)?, has_begun: false },
        })
    }

    /// Writes the results of checks, and returns whether they passed.
    pub fn report(
        &self,
        suite: &str,
        checks: Vec<Check>,
        destination: &Destination,
    ) -> Result<bool, Failure> {
        let checklist = Checklist::new(checks);
        let bytes = match self.check_format(Format::Text)? {
            Some(format) => checklist.render(format),
            None => junit(suite, &checklist.checks),
        };
        destination.write(&bytes).map(|()| checklist.passed)
    }

    pub fn overwrite(&self) -> Overwrite {
        if self.options.force { Overwrite::Allowed } else { Overwrite::Never }
    }

    pub fn destination(&self) -> Result<Destination, Failure> {
        Destination::new(self.options.output.as_deref(), self.overwrite())
    }

    pub fn destination_beside(&self, recording: &Path) -> Result<Destination, Failure> {
        let refusal = || Failure::Usage("--output would replace the recording itself".into());
        Some(self.destination()?).filter(|output| !output.is_at(recording)).ok_or_else(refusal)
    }

    /// Leaves only the user's own agents, processes and events, if `--mine` asks for that.
    pub fn narrowing(&self) -> impl Fn(Frame) -> Frame + Send + use<> {
        let (mine, owner) = (self.options.mine, self.owner.clone());
        move |frame| match mine {
            Some(mine) => owner.narrow(mine, frame),
            None => frame,
        }
    }

    pub fn check_names(&self, catalogue: &Arc<Catalogue>) -> Result<(), String> {
        check_names(&[vec![catalogue.clone()]], &self.plan.asked_for, &self.defines)
    }
}

/// What takes the place of the default counters, if anything does, and which of that must exist.
fn named_metrics(
    options: &mut Options,
    config: &Config,
) -> Result<(Option<Vec<Pattern>>, Vec<Pattern>), String> {
    if let Some(file) = &options.pmc_file {
        options.pmc.extend(read_pmc_file(file)?);
    }
    if options.pmc.is_empty() && options.preset.is_empty() {
        options.pmc.clone_from(&config.metrics);
        options.preset.extend(config.preset.clone());
    }
    let mut asked_for: Vec<_> = names(&options.pmc).map(Pattern::new).collect();
    let mut named = asked_for.clone();
    for name in names(&options.preset) {
        let preset = Presets::under(config::directory()).load(name)?;
        named.extend(preset.patterns());
        asked_for.extend(preset.patterns().into_iter().filter(|_| !preset.is_built_in));
    }
    let replaces_defaults = !options.pmc.is_empty() || !options.preset.is_empty();
    Ok((replaces_defaults.then_some(named), asked_for))
}

/// The entries of a list, without the blanks that people leave in one.
fn names(list: &[String]) -> impl Iterator<Item = &str> {
    list.iter().map(|name| name.trim()).filter(|name| !name.is_empty())
}

fn split_define(text: &str) -> Result<(String, String), String> {
    let (name, expression) =
        text.split_once('=').ok_or_else(|| format!("--define {text}: expected NAME=EXPR"))?;
    Ok((name.trim().into(), expression.into()))
}

/// Says once what the counters in `frame` may cost the job.
pub fn state_cost(frame: &Frame) {
    frame.caution().into_iter().for_each(|caution| warn(&format!("note: {caution}")));
}

/// Says each note once, for a command whose frames nobody reads as they come.
pub fn note_teller() -> impl FnMut(&Frame) + Send {
    const MOST_TOLD: usize = 64;
    let mut told = HashSet::new();
    move |frame| {
        for agent in &frame.agents {
            for note in &agent.notes {
                if told.len() < MOST_TOLD && told.insert(note.clone()) {
                    warn(&format!("note: {}: {note}", agent.id()));
                }
            }
        }
    }
}
