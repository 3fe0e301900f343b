//! Resolves the flags, the config file and the environment, once for every command.

use std::env;
use std::time::Duration;

use super::args::Options;
use super::config::{self, Config, Presets, read_pmc_file};
use super::mine::MineFilter;
use super::output::Output;
use crate::analysis::{AlertSource, Alerts, OwnedBy, Owner, Thresholds};
use crate::devices::Backends;
use crate::devices::demo::DemoProvider;
use crate::feed::{LocalSampler, Origin, Plan, prometheus, ssh};
use crate::model::formula::Defines;
use crate::model::{AgentId, Error, InputContext, InputError, Pattern, Selection};
use crate::os::output::Overwrite;
use crate::os::process::raise_file_limit;
use crate::os::signals::survive_file_size_limit;
use crate::os::text_file::read_file;
use crate::ui::{Keymap, Theme, Themes};

/// Prometheus seldom scrapes more often, and each query costs it something.
const PROMETHEUS_INTERVAL: Duration = Duration::from_secs(5);
const MAX_HEADERS_BYTES: u64 = 64 << 10;

pub struct Settings {
    pub origin: Origin,
    pub plan: Plan,
    pub mine: MineFilter,
    pub output: Output,
    /// Resolved by every command, so that a mistake in it shows at once.
    pub view: ViewSettings,
    /// `--interval`, for the commands whose default is not the config's.
    pub interval_flag: Option<Duration>,
    pub force: bool,
}

pub struct ViewSettings {
    pub theme: Theme,
    pub keymap: Keymap,
    pub ascii: bool,
    pub mouse: bool,
    pub utc: bool,
    /// The metrics whose charts come first.
    pub charts: Vec<String>,
    /// How many frames it keeps.
    pub history: usize,
}

impl Settings {
    /// Also readies this process for the work, which a wrapped command must not inherit.
    pub fn resolve(options: &Options) -> Result<Self, Error> {
        survive_file_size_limit();
        raise_file_limit();
        if let Some(root) =
            options.root.as_ref().filter(|root| !root.is_dir() && !options.is_remote())
        {
            return Err(Error::usage(format!("--root: {} is not a directory", root.display())));
        }
        let config = Config::load(options.config.as_deref())?;
        let mut plan = plan(options, &config)?;
        let view = ViewSettings {
            theme: Themes::under(config::directory())
                .chosen(options.theme.as_deref().or(config.theme.as_deref()))?,
            keymap: Keymap::with(&config.keys).at("[keys]").at(&config.name)?,
            ascii: options.ascii || config.ascii,
            mouse: config.mouse,
            utc: options.utc || config.utc,
            charts: trimmed(&config.charts).map(String::from).collect(),
            history: config.history,
        };
        let output = Output {
            format: options.format,
            path: options.output.clone(),
            overwrite: if options.force { Overwrite::Allowed } else { Overwrite::Never },
            metric_names: options.metric_names.unwrap_or_default(),
            is_remote: options.is_remote(),
        };
        let origin = origin(options, &config)?;
        let mine = mine_filter(options, &mut plan)?;
        Ok(Self {
            origin,
            plan,
            mine,
            output,
            view,
            interval_flag: options.interval,
            force: options.force,
        })
    }

    pub fn open_sampler(&mut self) -> Result<LocalSampler, Error> {
        LocalSampler::open(&mut self.plan, None)
    }
}

fn origin(options: &Options, config: &Config) -> Result<Origin, InputError> {
    if let Some(url) = &options.prometheus {
        return Ok(Origin::Prometheus {
            server: prometheus::Address::new(url, &headers(&options.prometheus_header)?)?,
            history: config.history,
        });
    }
    if options.host.is_empty() {
        return Ok(Origin::Local);
    }
    let transport = ssh::Transport {
        ssh: shell_words::split(options.ssh.as_deref().unwrap_or("ssh"))
            .map_err(|error| format!("--ssh: {error}"))?,
        program: options.remote_command.clone().unwrap_or("rocount-top".into()),
    };
    Ok(Origin::Ssh { hosts: ssh::expand(&options.host)?, transport })
}

/// As in curl, `@FILE` stands for the lines of that file, which keeps a token out of `ps`.
fn headers(arguments: &[String]) -> Result<Vec<String>, InputError> {
    let mut headers = Vec::new();
    for argument in arguments {
        let text = match argument.strip_prefix('@') {
            Some(file) => read_file(file.as_ref(), MAX_HEADERS_BYTES)?,
            None => argument.clone(),
        };
        if text.trim().is_empty() {
            return Err(InputError::from(format!(
                "--prometheus-header '{argument}' holds no header"
            )));
        }
        headers.extend(text.lines().filter(|line| !line.trim().is_empty()).map(String::from));
    }
    Ok(headers)
}

fn plan(options: &Options, config: &Config) -> Result<Plan, InputError> {
    let NamedMetrics { patterns, mut required, optional } = named_metrics(options, config)?;
    let mut selection = Selection::new(options.all, patterns);
    // Simulated events cost nothing.
    selection.wants_driver_events = options.events || options.demo.is_some();
    selection.wants_stacks = options.wants_stacks();

    // The config's definitions wait to be selected, so that they start no counter unasked.
    let mut definitions = Vec::new();
    for text in &options.define {
        let (name, expression) =
            text.split_once('=').ok_or_else(|| format!("--define {text}: expected NAME=EXPR"))?;
        selection.set(None, name.trim(), true);
        required.push(Pattern::new(name));
        definitions.push((name.into(), expression.into()));
    }
    let defines = config.defines.with(definitions)?;
    selection.dependencies = defines.dependencies()?;

    let alerts = alerts(options, config, &defines)?;
    selection.alert_inputs =
        [alerts.inputs(AlertSource::Flag), alerts.inputs(AlertSource::Config)].concat();

    let default_interval =
        if options.prometheus.is_some() { PROMETHEUS_INTERVAL } else { config.interval };
    let backends = Backends {
        root: options.root.clone().unwrap_or("/".into()),
        smi: options.smi.unwrap_or(config.smi),
        demo: options
            .demo
            .map(|scenario| DemoProvider { scenario, seed: options.seed.unwrap_or(0) }),
    };
    Ok(Plan {
        backends,
        agents: trimmed(&options.agent).map(String::from).collect(),
        interval: options.interval.unwrap_or(default_interval),
        wants_only_headlines: false,
        selection,
        required,
        optional,
        defines,
        alerts,
        thresholds: Thresholds { findings: config.findings.clone(), ..config.thresholds.clone() },
    })
}

fn alerts(options: &Options, config: &Config, defines: &Defines) -> Result<Alerts, InputError> {
    let mut alerts = Alerts::default();
    for text in &options.alert {
        alerts.add(text, AlertSource::Flag, defines)?;
    }
    for text in &config.alerts {
        alerts.add(text, AlertSource::Config, defines).at("alerts").at(&config.name)?;
    }
    Ok(alerts)
}

struct NamedMetrics {
    /// What replaces the default counters, if anything does.
    patterns: Option<Vec<Pattern>>,
    /// Those that must exist. A built-in preset covers many chips, so its names need not.
    required: Vec<Pattern>,
    optional: Vec<Pattern>,
}

fn named_metrics(options: &Options, config: &Config) -> Result<NamedMetrics, InputError> {
    let mut metrics = options.pmc.clone();
    let mut presets = options.preset.clone();
    let from_file = options.pmc_file.as_deref().map(read_pmc_file).transpose()?.unwrap_or_default();
    if metrics.is_empty() && presets.is_empty() && from_file.is_empty() {
        metrics.clone_from(&config.metrics);
        presets.extend(config.preset.clone());
    }
    let mut required: Vec<_> = trimmed(&metrics).map(Pattern::new).collect();
    let optional: Vec<_> = trimmed(&from_file).map(Pattern::new).collect();
    let mut patterns = [required.as_slice(), &optional].concat();
    for name in trimmed(&presets) {
        let preset = Presets::under(config::directory()).load(name)?;
        patterns.extend(preset.patterns());
        if !preset.is_built_in {
            required.extend(preset.patterns());
        }
    }
    let replaces_defaults = !(metrics.is_empty() && presets.is_empty() && from_file.is_empty());
    Ok(NamedMetrics { patterns: replaces_defaults.then_some(patterns), required, optional })
}

/// The entries of a list, without the blanks that people leave in one.
fn trimmed(list: &[String]) -> impl Iterator<Item = &str> {
    list.iter().map(|name| name.trim()).filter(|name| !name.is_empty())
}

/// `--mine=visible` narrows the plan itself, so that no counter starts on another user's GPU.
fn mine_filter(options: &Options, plan: &mut Plan) -> Result<MineFilter, Error> {
    let mut filter = MineFilter { owner: current_owner(), by: options.mine };
    if let Some(by) = filter.by {
        filter.owner.check(by).at("--mine")?;
    }
    if filter.by == Some(OwnedBy::Visible) {
        if options.is_remote() {
            return Err(Error::usage("--mine=visible cannot be used with --host or --prometheus"));
        }
        plan.agents = visible_agents(plan, &filter.owner)?;
        filter.by = None;
    }
    if !plan.agents.is_empty() || options.is_remote() {
        // Their indices count all GPUs of this machine, which a frame will not have.
        filter.owner.variables.clear();
    }
    Ok(filter)
}

fn current_owner() -> Owner {
    let uid = rustix::process::getuid().as_raw();
    // Whoever ran sudo means their own jobs, not root's.
    let sudo_uid = env::var("SUDO_UID").ok().filter(|_| uid == 0).and_then(|uid| uid.parse().ok());
    let variable = |name| Some((name, env::var(name).ok()?));
    Owner {
        uid: sudo_uid.unwrap_or(uid),
        job: env::var("SLURM_JOB_ID").ok().map(|id| id.trim().into()),
        variables: Owner::VARIABLES.into_iter().filter_map(variable).collect(),
    }
}

/// Those of the plan's agents that the visible-devices variables leave.
fn visible_agents(plan: &Plan, owner: &Owner) -> Result<Vec<String>, Error> {
    let mut whole_machine = Plan { backends: plan.backends.clone(), ..Plan::default() };
    let mut survey = LocalSampler::open(&mut whole_machine, None)?.survey()?;
    let mut visible = owner.agents(OwnedBy::Visible, &survey);
    // The id of a split GPU would select all of its partitions.
    visible.retain(|&id| survey.partitions_of(id).is_empty());
    survey.retain_named(&plan.agents);
    visible.retain(|&id| survey.agent(id).is_some());
    if visible.iter().all(|&id| id == AgentId::Cpu) {
        return Err(Error::usage("--mine: the visible-devices variables leave no GPU"));
    }
    Ok(visible.iter().map(ToString::to_string).collect())
}
