//! Merges flags over the config file, and opens the sampler that they describe.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::cli::Options;
use crate::config::{self, Config, Presets, read_pmc_file};
use crate::error::Failure;
use crate::export::{Destination, Format, Overwrite};
use crate::formula::Defines;
use crate::model::{Catalogue, Frame, Pattern, Selection};
use crate::sampler::{Sampler, Settings};
use crate::sources::Provider;
use crate::sources::amd::AmdProvider;
use crate::sources::cpu::CpuProvider;
use crate::sources::demo::{self, DemoProvider};
use crate::sources::smi::Smi;
use crate::text::{printable, unknown, warn};
use crate::ui::{Keymap, Theme, Themes};

pub struct Setup {
    pub options: Options,
    pub config: Config,
    pub interval: Duration,
    pub selection: Selection,
    pub defines: Defines,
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
        let theme = options.theme.as_deref().or(config.theme.as_deref());
        Ok(Self {
            interval: options.interval.unwrap_or(config.interval),
            selection,
            defines,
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
            defines: self.defines.clone(),
            agents: names(&self.options.agent).map(String::from).collect(),
            host: if simulated { demo::HOST.into() } else { host_name() },
            simulated,
        };
        let mut sampler = Sampler::open(self.providers(), settings)?;
        if !self.asked_for.is_empty() {
            let survey = sampler.browse();
            let is_a_source = |catalogue: &&Arc<Catalogue>| !Defines::is_catalogue(catalogue);
            let agents =
                survey.agents.iter().map(|agent| agent.catalogues.iter().filter(is_a_source));
            let agents: Vec<Vec<_>> =
                agents.map(|catalogues| catalogues.cloned().collect()).collect();
            // A missing library may be why a name is unknown.
            let note = survey.agents.iter().flat_map(|agent| &agent.notes).next();
            let note = note.map(|note| format!("\nnote: {note}")).unwrap_or_default();
            self.check_names(&agents).map_err(|error| Failure::Usage(error + &note))?;
        }
        Ok(sampler)
    }

    /// Each name that the user typed must be a metric on one of `agents`, given as their catalogues.
    pub fn check_names(&self, agents: &[Vec<Arc<Catalogue>>]) -> Result<(), String> {
        let bound: Vec<_> = agents.iter().map(|catalogues| self.defines.bind(catalogues)).collect();
        let catalogues = agents.iter().flatten().chain(bound.iter().map(|bound| &bound.catalogue));
        let offered =
            catalogues.flat_map(|catalogue| &catalogue.metrics).map(|metric| &metric.name);
        for pattern in &self.asked_for {
            Defines::check(&pattern.to_string(), &bound)?;
            if !offered.clone().any(|name| pattern.matches(name)) {
                return Err(unknown("metric", &pattern.to_string(), offered));
            }
        }
        Ok(())
    }

    pub fn root(&self) -> PathBuf {
        self.options.root.as_deref().unwrap_or(Path::new("/")).into()
    }

    pub fn smi(&self) -> Smi {
        Smi::new(self.options.smi.unwrap_or(self.config.smi))
    }

    fn providers(&self) -> Vec<Box<dyn Provider>> {
        if let Some(scenario) = self.options.demo {
            return vec![Box::new(DemoProvider { scenario, seed: self.options.seed.unwrap_or(0) })];
        }
        vec![
            Box::new(AmdProvider::new(self.root(), self.smi())),
            Box::new(CpuProvider::new(self.root())),
        ]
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

fn host_name() -> Arc<str> {
    printable(&rustix::system::uname().nodename().to_string_lossy()).into()
}

/// Each perf event takes a descriptor on every core, which passes the usual 1024 on a big node.
fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
