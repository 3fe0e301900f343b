//! Merges flags over the config file, and opens the sampler that they describe.

use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::cli::{Options, OutputFormat};
use crate::config::{self, Config, Presets, read_pmc_file};
use crate::error::Failure;
use crate::events::Alerts;
use crate::export::{Check, Checklist, Destination, Format, Overwrite, junit};
use crate::formula::{Defines, check_names, check_survey};
use crate::model::{AgentId, Catalogue, Frame, Pattern, Selection};
use crate::owner::{Mine, Owner};
use crate::sampler::{Sampler, Settings};
use crate::sources::World;
use crate::sources::demo::DemoProvider;
use crate::text::warn;
use crate::ui::{Keymap, Theme, Themes};

pub struct Setup {
    pub options: Options,
    pub config: Config,
    pub interval: Duration,
    pub selection: Selection,
    pub defines: Defines,
    /// Those of the command line, then those of the config.
    pub alerts: Alerts,
    pub owner: Owner,
    /// Checked by every command, so that a mistake in them shows at once.
    pub theme: Theme,
    pub keymap: Keymap,
    /// Names that the user typed, each of which must match some metric.
    pub asked_for: Vec<Pattern>,
}

impl Setup {
    pub fn new(options: Options) -> Result<Self, Failure> {
        Self::resolve(options).map_err(Failure::Usage)
    }

    fn resolve(mut options: Options) -> Result<Self, String> {
        if let Some(root) = options.root.as_ref().filter(|root| !root.is_dir()) {
            return Err(format!("--root: {} is not a directory", root.display()));
        }
        let config = Config::load(options.config.as_deref())?;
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

        let given: Vec<_> =
            options.define.iter().map(|text| split_define(text)).collect::<Result<_, _>>()?;
        let defines = Defines::new(config.defines.iter().chain(&given).cloned())?;
        let mut selection = Selection::new(options.all, replaces_defaults.then_some(named))
            .with_needs(defines.needs()?);
        // Those of the config wait to be selected, so that they start no counter unasked.
        for (name, _) in &given {
            selection.set(None, name, true);
            asked_for.push(Pattern::new(name));
        }
        let alerts = Alerts::new(&[&options.alert[..], &config.alerts].concat(), &defines)?;
        let mut selection = selection.keeping(alerts.inputs());
        // Simulated events cost nothing.
        selection.is_listening = options.events || options.demo.is_some();
        let mut owner = Owner::of_this_process();
        if !options.agent.is_empty() && options.mine != Some(Mine::Visible) {
            // Their indices count all GPUs, and a frame will have only some.
            owner.variables.clear();
        }
        options
            .mine
            .map_or(Ok(()), |mine| owner.check(mine))
            .map_err(|cause| format!("--mine: {cause}"))?;
        let theme = options.theme.as_deref().or(config.theme.as_deref());
        Ok(Self {
            interval: options.interval.unwrap_or(config.interval),
            selection,
            defines,
            alerts,
            owner,
            theme: Themes::under(config::directory()).chosen(theme)?,
            keymap: Keymap::with(&config.keys)
                .map_err(|cause| format!("config: [keys]: {cause}"))?,
            asked_for,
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
    pub fn check_format(&self, default: Format) -> Option<Format> {
        self.options.format.map_or(Some(default), |format| match format {
            OutputFormat::Json => Some(Format::Json),
            OutputFormat::Csv => Some(Format::Csv),
            OutputFormat::Text => Some(Format::Text),
            OutputFormat::Junit => None,
        })
    }

    pub fn format(&self, default: Format) -> Result<Format, Failure> {
        let refusal =
            || Failure::Usage("--format junit is only for stat, selftest and doctor".into());
        self.check_format(default).ok_or_else(refusal)
    }

    /// Writes the results of checks, and returns whether they passed.
    pub fn report(
        &self,
        suite: &str,
        checks: Vec<Check>,
        destination: &Destination,
    ) -> Result<bool, Failure> {
        let checklist = Checklist::new(checks);
        let bytes = match self.check_format(Format::Text) {
            Some(format) => checklist.render(format),
            None => junit(suite, &checklist.checks),
        };
        destination.write(&bytes).map(|()| checklist.passed)
    }

    pub fn destination(&self) -> Result<Destination, Failure> {
        let overwrite = if self.options.force { Overwrite::Allowed } else { Overwrite::Never };
        Destination::new(self.options.output.as_deref(), overwrite)
    }

    pub fn settings(&self, interval: Duration) -> Settings {
        Settings {
            interval,
            selection: self.selection.clone(),
            defines: self.defines.clone(),
            alerts: self.alerts.clone(),
            thresholds: self.config.thresholds.clone(),
            agents: names(&self.options.agent).map(String::from).collect(),
        }
    }

    /// Turns `--mine=visible` into `--agent`, so that no counter starts on another's GPU.
    pub fn confine_to_visible(&mut self) -> Result<(), Failure> {
        if self.options.mine.take_if(|mine| *mine == Mine::Visible).is_some() {
            let survey = Sampler::open(self.world().providers(None), Settings::default())?.survey();
            let mut own = self.owner.agents(Mine::Visible, &survey);
            let named = |id| {
                self.options.agent.is_empty()
                    || names(&self.options.agent)
                        .any(|name| survey.agent(id).is_some_and(|a| a.agent.answers_to(name)))
            };
            // A GPU's name would bring all its partitions.
            own.retain(|&id| {
                named(id) && survey.agents.iter().all(|other| other.id().parent() != Some(id))
            });
            if own.iter().all(|&id| id == AgentId::Cpu) {
                return Err(Failure::Usage(
                    "--mine: the visible-devices variables leave no GPU".into(),
                ));
            }
            self.options.agent = own.iter().map(ToString::to_string).collect();
            self.owner.variables.clear();
        }
        Ok(())
    }

    /// Leaves only the user's own agents, processes and events, if `--mine` asks for that.
    pub fn narrowed(&self, frame: Frame) -> Frame {
        match self.options.mine {
            Some(mine) => self.owner.narrow(mine, frame),
            None => frame,
        }
    }

    /// Fails on an unknown agent or metric before anything is started.
    pub fn open_sampler(&mut self, interval: Duration) -> Result<Sampler, Failure> {
        raise_file_limit();
        let mut sampler = Sampler::open(self.world().providers(None), self.settings(interval))?;
        if !self.asked_for.is_empty() {
            check_survey(&sampler.browse(), &self.asked_for, &self.defines)?;
        }
        if !self.options.alert.is_empty() {
            let typed = Alerts::new(&self.options.alert, &self.defines).map_err(Failure::Usage)?;
            // A vendor's library is loaded only for a name that is not known without it.
            let counters = typed
                .counters_needed(&sampler.survey())
                .or_else(|_| typed.counters_needed(&sampler.browse()));
            self.selection = self.selection.extended_by(counters.map_err(Failure::Usage)?);
            sampler.select(self.selection.clone());
        }
        Ok(sampler)
    }

    pub fn check_names(&self, catalogue: &Arc<Catalogue>) -> Result<(), String> {
        check_names(&[vec![catalogue.clone()]], &self.asked_for, &self.defines)
    }

    pub fn world(&self) -> World {
        let demo = self
            .options
            .demo
            .map(|scenario| DemoProvider { scenario, seed: self.options.seed.unwrap_or(0) });
        let root = self.options.root.clone().unwrap_or_else(|| "/".into());
        World { root, smi: self.options.smi.unwrap_or(self.config.smi), demo }
    }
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

/// Each perf event takes a descriptor on every core, which passes the usual 1024 on a big node.
fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
