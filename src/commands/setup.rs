//! Merges flags over the config file, and opens the sampler that they describe.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::cli::Options;
use crate::config::{self, Config, Presets};
use crate::error::Failure;
use crate::export::{Destination, Format, Overwrite};
use crate::model::{AgentFrame, Frame, Pattern, Selection};
use crate::sampler::{Sampler, Settings};
use crate::sources::Provider;
use crate::sources::amd::AmdProvider;
use crate::sources::cpu::CpuProvider;
use crate::sources::demo::{self, DemoProvider};
use crate::sources::smi::Smi;
use crate::text::{printable, unknown};
use crate::ui::{Keymap, Theme, Themes};

pub struct Setup {
    pub options: Options,
    pub config: Config,
    pub interval: Duration,
    pub selection: Selection,
    /// Checked by every command, so that a mistake in them shows at once.
    pub theme: Theme,
    pub keymap: Keymap,
    /// Names that the user typed, each of which must match some metric.
    asked_for: Vec<Pattern>,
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
        if options.pmc.is_empty() && options.preset.is_empty() {
            (options.pmc, options.preset) =
                (config.metrics.clone(), Vec::from_iter(config.preset.clone()));
        }
        let mut asked_for: Vec<_> = names(&options.pmc).map(Pattern::new).collect();
        let mut named = asked_for.clone();
        for name in names(&options.preset) {
            let preset = Presets::under(config::directory()).load(name)?;
            named.extend(preset.patterns());
            asked_for.extend(preset.patterns().into_iter().filter(|_| !preset.is_built_in));
        }
        let replaces_defaults = !options.pmc.is_empty() || !options.preset.is_empty();
        let theme = options.theme.as_deref().or(config.theme.as_deref());
        Ok(Self {
            interval: options.interval.unwrap_or(config.interval),
            selection: Selection::new(options.all, replaces_defaults.then_some(named)),
            theme: Themes::under(config::directory()).chosen(theme)?,
            keymap: Keymap::with(&config.keys)
                .map_err(|cause| format!("config: [keys]: {cause}"))?,
            asked_for,
            options,
            config,
        })
    }

    pub fn format(&self, default: Format) -> Format {
        self.options.format.unwrap_or(default)
    }

    pub fn destination(&self) -> Result<Destination, Failure> {
        let overwrite = if self.options.force { Overwrite::Allowed } else { Overwrite::Never };
        Destination::new(self.options.output.as_deref(), overwrite)
    }

    /// Fails on an unknown agent or metric before anything is started.
    pub fn open_sampler(&self, interval: Duration) -> Result<Sampler, Failure> {
        raise_file_limit();
        let simulated = self.options.demo.is_some();
        let settings = Settings {
            interval,
            selection: self.selection.clone(),
            agents: names(&self.options.agent).map(String::from).collect(),
            host: if simulated { demo::HOST.into() } else { host_name() },
            simulated,
        };
        let mut sampler = Sampler::open(self.providers(), settings)?;
        if !self.asked_for.is_empty() {
            check_metrics(&self.asked_for, &sampler.survey())?;
        }
        Ok(sampler)
    }

    fn root(&self) -> PathBuf {
        self.options.root.as_deref().unwrap_or(Path::new("/")).into()
    }

    fn providers(&self) -> Vec<Box<dyn Provider>> {
        if let Some(scenario) = self.options.demo {
            return vec![Box::new(DemoProvider { scenario, seed: self.options.seed.unwrap_or(0) })];
        }
        let smi = Smi::new(self.options.smi.unwrap_or(self.config.smi));
        vec![Box::new(AmdProvider::new(self.root(), smi)), Box::new(CpuProvider::new(self.root()))]
    }
}

/// The entries of a list, without the blanks that people leave in one.
fn names(list: &[String]) -> impl Iterator<Item = &str> {
    list.iter().map(|name| name.trim()).filter(|name| !name.is_empty())
}

fn check_metrics(patterns: &[Pattern], survey: &Frame) -> Result<(), Failure> {
    let offered = || survey.agents.iter().flat_map(AgentFrame::offered).map(|metric| &metric.name);
    match patterns.iter().find(|pattern| !offered().any(|name| pattern.matches(name))) {
        Some(pattern) => Err(Failure::Usage(unknown("metric", &pattern.to_string(), offered()))),
        None => Ok(()),
    }
}

fn host_name() -> Arc<str> {
    printable(&rustix::system::uname().nodename().to_string_lossy()).into()
}

/// Each perf event takes a descriptor on every core, which passes the usual 1024 on a big node.
fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
