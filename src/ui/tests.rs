//! Screens, drawn from the demo's frames with no terminal and no clock.

use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use proptest::prelude::*;

use super::*;
use crate::cli::config::Presets;
use crate::devices::demo::Scenario;
use crate::feed::{Command, Update};
use crate::formats::recording::v1::tests::demo_frames;
use crate::model::display::printable;
use crate::model::{Frame, GapKind, NoteKind, Reading, Selection};
use crate::testing::Stepper;

const SECOND: Duration = Duration::from_secs(1);

struct Rig {
    app: App,
    sampler: Stepper,
}

impl Rig {
    fn new(scenario: Scenario, frames: usize) -> Self {
        let mut rig = Self::watching(Mode::Local, &[], scenario);
        rig.advance(frames);
        rig
    }

    fn watching(mode: Mode, hosts: &[String], scenario: Scenario) -> Self {
        let selection = Selection { wants_driver_events: true, ..Selection::default() };
        let mut app = App::with_defaults(mode, hosts, selection);
        let options = &mut app.shared.options;
        let themes = Themes::under(None);
        options.themes = themes.names().iter().flat_map(|name| themes.load(name)).collect();
        let presets = Presets::under(None);
        options.presets = presets.names().iter().flat_map(|name| presets.load(name)).collect();
        Self { app, sampler: Stepper::demo(scenario, SECOND) }
    }

    fn receive(&mut self, frame: Frame) -> Vec<Effect> {
        self.app.handle(Message::Update(Update::Frame(frame)))
    }

    fn advance(&mut self, frames: usize) {
        for _ in 0..frames {
            let frame = self.sampler.step();
            self.receive(frame);
        }
    }

    fn key(&mut self, code: KeyCode) -> Vec<Effect> {
        self.app.handle(Message::Key(code.into()))
    }

    /// A newline is Enter, and `\x1b` is Esc.
    fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                key => KeyCode::Char(key),
            };
            if let Some(Effect::Send(Command::Select(_, selection))) = self.key(code).pop() {
                self.sampler.select(selection);
            }
        }
        self
    }

    fn click(&mut self, column: u16, row: u16) {
        let kind = MouseEventKind::Down(MouseButton::Left);
        let modifiers = KeyModifiers::NONE;
        self.app.handle(Message::Mouse(MouseEvent { kind, column, row, modifiers }));
    }

    fn screen(&mut self, width: u16, height: u16) -> String {
        Offscreen::new(width, height).draw(&mut self.app)
    }
}

#[test]
fn overview() {
    let mut rig = Rig::new(Scenario::Training, 70);
    insta::assert_snapshot!("overview_80x24", rig.screen(80, 24));
    insta::assert_snapshot!("overview_160x45", rig.screen(160, 45));
    rig.app.shared.options.ascii = true;
    insta::assert_snapshot!("overview_ascii", rig.screen(80, 24));
}

#[test]
fn sixty_four_partitions_scroll_and_fold() {
    let mut rig = Rig::new(Scenario::Partitions, 8);
    insta::assert_snapshot!("partitions_scrolled", rig.press("G").screen(80, 24));
    let folded = rig.press("h").screen(80, 24);
    assert!(folded.contains("▸gpu7+") && !folded.contains("gpu7.0"), "{folded}");
}

#[test]
fn gaps_show_their_reasons() {
    let mut rig = Rig::new(Scenario::Faults, 36);
    insta::assert_snapshot!("faults_overview", rig.press("jj").screen(100, 24));
    insta::assert_snapshot!("faults_agent", rig.press("\n").screen(80, 24));
}

#[test]
fn agent_view() {
    let mut rig = Rig::new(Scenario::Training, 70);
    insta::assert_snapshot!("agent_80x24", rig.press("2").screen(80, 24));
    insta::assert_snapshot!("agent_sorted_160x40", rig.press("ooo").screen(160, 40));
}

#[test]
fn the_roofline_preset_brings_its_plot() {
    let mut rig = Rig::new(Scenario::Training, 1);
    rig.press("pG\n2").advance(40);
    insta::assert_snapshot!("roofline", rig.screen(120, 36));
}

#[test]
fn picker_and_dialogs() {
    let mut rig = Rig::new(Scenario::Training, 20);
    insta::assert_snapshot!("picker_tree", rig.press("cjj").screen(80, 24));
    rig.press("/memwr ").advance(2);
    insta::assert_snapshot!("picker_search", rig.screen(120, 24));
    insta::assert_snapshot!("presets", rig.press("\x1bp").screen(80, 24));
    insta::assert_snapshot!("help", rig.press("?").screen(80, 24));
}

#[test]
fn a_counter_can_be_picked_for_one_agent() {
    let mut rig = Rig::new(Scenario::Training, 2);
    rig.press("jca/l2.hit ").advance(1);
    let frame = rig.app.shared.frame().unwrap();
    let has_it: Vec<_> = frame.agents.iter().map(|agent| agent.value("l2.hit").is_some()).collect();
    assert_eq!(has_it[..3], [false, true, false]);
}

#[test]
fn saving_over_a_preset_takes_a_second_enter() {
    let mut rig = Rig::new(Scenario::Training, 2);
    assert!(rig.press("w../x\n").screen(80, 24).contains("letters, digits"));
    assert!(rig.press("\x1bwcache\n").screen(80, 24).contains("exists"));
    let [Effect::SavePreset(preset, _)] = &rig.key(KeyCode::Enter)[..] else { panic!() };
    assert!(preset.metrics.contains(&"cu.busy".into()));
}

#[test]
fn pause_freezes_the_screen_and_loses_no_history() {
    let mut paused = Rig::new(Scenario::Training, 5);
    let mut running = Rig::new(Scenario::Training, 15);
    let frozen = paused.press(" ").screen(80, 24);
    paused.advance(10);
    assert!(frozen.contains("paused") && paused.screen(80, 24) == frozen);
    assert_eq!(paused.press(" ").screen(80, 24), running.screen(80, 24));
}

#[test]
fn a_click_on_a_heading_sorts_and_another_reverses() {
    let mut rig = Rig::new(Scenario::Training, 3);
    rig.press("2").screen(80, 24);
    for first in ["clock.gfx", "xgmi.up"] {
        rig.click(3, 3);
        assert!(rig.press("g").screen(80, 24).contains(&format!("▸{first}")));
    }
}

#[test]
fn links_view() {
    let mut rig = Rig::new(Scenario::Training, 16);
    insta::assert_snapshot!("links_80x24", rig.press("3").screen(80, 24));
    let mut rig = Rig::new(Scenario::Faults, 20);
    insta::assert_snapshot!("links_faults", rig.press("3").screen(180, 30));
}

#[test]
fn processes_sort_filter_and_narrow_to_the_users_own() {
    let mut rig = Rig::new(Scenario::Faults, 20);
    insta::assert_snapshot!("processes_80x24", rig.press("4").screen(80, 24));
    insta::assert_snapshot!("processes_sorted", rig.press("ooooooG").screen(140, 34));
    let shows_only = |screen: String, pid| screen.contains(" 1 process") && screen.contains(pid);
    assert!(shows_only(rig.press("/4182 RANK gpu3\n").screen(80, 24), "41003"));
    rig.app.shared.options.owner.uid = 1003;
    assert!(shows_only(rig.press("\x1bm").screen(80, 24), "47000"));
    assert!(!rig.press("1").screen(80, 24).contains("gpu0"));
}

#[test]
fn a_simulated_process_cannot_be_signalled() {
    let mut rig = Rig::new(Scenario::Training, 2);
    assert!(rig.press("4K").screen(120, 24).contains("cannot be signalled"));
    assert!(!rig.screen(120, 24).contains("SIGTERM"));
}

#[test]
fn an_event_leads_to_its_time_in_every_view() {
    let mut rig = Rig::new(Scenario::Faults, 60);
    let mut then = Rig::new(Scenario::Faults, 52);
    insta::assert_snapshot!("events_80x24", rig.press("5").screen(80, 24));
    rig.press("/link_down\n\n").advance(5);
    insta::assert_snapshot!("events_at_cursor", rig.press("\x1b").screen(130, 36));
    for (view, lines) in [("1", 1..10), ("3", 1..20), ("4", 1..9)] {
        let [shown, expected] = [&mut rig, &mut then].map(|rig| {
            let screen = rig.press(view).press("g").screen(80, 24);
            Vec::from_iter(screen.lines().map(String::from))[lines.clone()].join("\n")
        });
        assert_eq!(shown, expected);
    }
    assert!(rig.press(",,.").screen(80, 24).contains("paused 00:00:50 UTC -9s"));
}

#[test]
fn findings_are_readable_in_full_on_the_overview_and_in_the_why_view() {
    let mut rig = Rig::new(Scenario::Problems, 40);
    insta::assert_snapshot!("problems_overview_80x24", rig.screen(80, 24));
    insta::assert_snapshot!("why_80x24", rig.press("6").screen(80, 24));
    insta::assert_snapshot!("why_130x40", rig.press("G").screen(130, 40));
}

#[test]
fn one_key_samples_stacks_and_the_why_view_shows_their_tree() {
    let mut rig = Rig::new(Scenario::Problems, 1);
    rig.press("S").advance(40);
    insta::assert_snapshot!("stacks_overview_120x40", rig.screen(120, 40));
    insta::assert_snapshot!("stacks_why_80x24", rig.press("6jj").screen(80, 24));
    rig.press("S").advance(10);
    assert!(!rig.screen(80, 24).contains("Where:"));
}

#[test]
fn one_gpu_has_its_process_and_the_chart_of_its_leak_at_80x24() {
    let mut rig = Rig::watching(Mode::Local, &[], Scenario::Problems);
    for _ in 0..40 {
        let mut frame = rig.sampler.step();
        frame.retain_named(&["gpu2".into()]);
        rig.receive(frame);
    }
    insta::assert_snapshot!("one_gpu_80x24", rig.screen(80, 24));
}

#[test]
fn another_gpus_finding_is_shown_and_a_pinned_chart_comes_first() {
    let mut rig = Rig::new(Scenario::Training, 70);
    assert!(rig.screen(80, 24).contains(" gpu5 holding up its job"));
    assert!(rig.press("2jP1").screen(80, 24).contains("\n╭ cu.busy"));
    assert!(rig.press("2P1").screen(80, 24).contains("\n╭ gpu.busy, all GPUs"));
}

#[test]
fn a_constant_gets_a_row_only_once_it_changes() {
    let mut rig = Rig::new(Scenario::Training, 3);
    let has_row = |rig: &mut Rig| rig.press("2").screen(100, 80).contains("\n power.cap  ");
    assert!(!has_row(&mut rig));
    let mut frame = rig.sampler.step();
    let cap = frame.agents[0].readings.iter_mut().find(|it| it.metric.name == "power.cap");
    cap.unwrap().value = Ok(300.0);
    rig.receive(frame);
    assert!(has_row(&mut rig));
}

/// Of four hosts, the third has been lost and the last has yet to answer.
fn fleet() -> Rig {
    let hosts = ["node1", "node2", "node3", "node4"].map(String::from);
    let mut rig = Rig::watching(Mode::Ssh, &hosts, Scenario::Training);
    for (host, scenario) in
        hosts.iter().zip([Scenario::Training, Scenario::Faults, Scenario::Inference])
    {
        for frame in demo_frames(scenario, 5) {
            let frame = Frame { host: host.as_str().into(), ..Frame::clone(&frame) };
            let cause = "it does not answer";
            let stale = frame.stale_after(SECOND, cause);
            rig.receive(frame);
            if host == "node3" {
                rig.app.handle(Message::Update(Update::Lost(stale, cause.into())));
            }
        }
    }
    rig
}

#[test]
fn the_fleet_shows_verdicts_odd_ones_and_lost_hosts() {
    let mut rig = fleet();
    insta::assert_snapshot!("fleet_80x24", rig.screen(80, 24));
    insta::assert_snapshot!("fleet_worst_first", rig.press("og").screen(150, 20));
    assert!(rig.press("/lost\n\n").screen(80, 24).contains("node3 is lost: it does not answer"));
}

#[test]
fn a_choice_for_one_agent_goes_to_its_host_alone() {
    let mut rig = fleet();
    assert_eq!(rig.press("j\nc/l2.hit").key(KeyCode::Char(' ')).len(), 4);
    assert_eq!(rig.press("a").key(KeyCode::Char(' ')).len(), 1);
}

#[test]
fn a_recording_is_of_all_hosts() {
    let mut rig = fleet();
    let effects = rig.key(KeyCode::Char('R'));
    assert!(matches!(&effects[..], [Effect::StartRecording { host: None, host_count: 4, .. }]));
    assert!(matches!(rig.press("j").key(KeyCode::Char('R'))[..], [Effect::StopRecording]));
}

/// Outside text can come from a recording or another host, which nothing has cleaned.
#[test]
fn no_control_character_reaches_the_screen() {
    let mut rig = Rig::new(Scenario::Training, 1);
    let mut frame = rig.sampler.step();
    let text = "a\x1b[2J\u{9b}\u{202e}b";
    frame.host = text.into();
    Arc::make_mut(&mut frame.agents[0].processes.list[0].info).command = Some(text.into());
    frame.events[0].message = text.into();
    frame.agents[0].notes.push(NoteKind::Other.note(text));
    rig.receive(frame);
    for view in ["1", "2", "4", "5"] {
        let screen = rig.press(view).screen(200, 40);
        assert!(screen.contains("[2J"), "{screen}");
        assert!(screen.lines().all(|line| printable(line) == line), "{screen}");
    }
}

#[test]
fn an_apu_shows_the_pool_that_holds_the_work_or_else_the_larger() {
    let screen = |vram: [f64; 2], gtt: [f64; 2]| {
        let mut rig = Rig::new(Scenario::Training, 1);
        let mut frame = rig.sampler.step();
        frame.agents.truncate(1);
        let agent = &mut frame.agents[0];
        Arc::make_mut(&mut agent.agent).identity.integrated = true;
        for (name, gib) in [("vram.used", vram), ("gtt.used", gtt)] {
            let [used, size] = gib.map(|gib| gib * f64::from(1 << 30));
            let reading = agent.readings.iter_mut().find(|it| it.metric.name == name).unwrap();
            (reading.value, reading.limit) = (Ok(used), Some(size));
        }
        rig.receive(frame);
        rig.screen(80, 24)
    };
    for (vram, gtt, title, cell) in [
        ([0.4, 0.5], [60.0, 112.0], "GTT GiB", "/112"),
        ([0.4, 0.5], [0.1, 112.0], "GTT GiB", "/112"),
        ([91.0, 96.0], [0.1, 15.0], "VRAM GiB", "/96"),
        ([0.2, 96.0], [0.3, 15.0], "VRAM GiB", "/96"),
        ([12.0, 16.0], [0.1, 56.0], "VRAM GiB", "/16"),
    ] {
        let screen = screen(vram, gtt);
        assert!(screen.contains(title) && screen.contains(cell), "{screen}");
    }
}

#[test]
fn an_estimate_is_marked_and_says_what_it_assumes() {
    let mut rig = Rig::new(Scenario::Training, 1);
    let mut frame = rig.sampler.step();
    for reading in &mut frame.agents[0].readings {
        Arc::make_mut(&mut reading.metric).assumes = Some("all is BF16".into());
    }
    rig.receive(frame);
    rig.press("2");
    let screen = rig.screen(80, 24);
    assert!(screen.contains('≈') && screen.contains("assumes that all is BF16"), "{screen}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::testing::seeded() })]

    #[test]
    fn no_size_key_click_or_value_breaks_a_screen(
        steps in proptest::collection::vec(
            (r"[jkhlgGcpwoOfzZtarxemKynN,.<>12345456/? \n\t\x1bé漢]{0,3}", 0..170u16, 0..50u16, any::<bool>()),
            12,
        ),
        extreme in prop_oneof![Just(0.0), Just(-5.0), Just(f64::MAX), Just(1e-300), Just(3e38)],
    ) {
        let mut rig = Rig::new(Scenario::Faults, 2);
        let mut frame = rig.sampler.step();
        for (index, reading) in frame.agents[0].readings.iter_mut().enumerate() {
            let value = if index % 5 == 4 { Err(GapKind::Denied.into()) } else { Ok(extreme) };
            *reading = Reading { value, limit: reading.limit.map(|_| extreme), ..reading.clone() };
        }
        rig.receive(frame);
        rig.app.shared.options.ascii = true;
        for (keys, width, height, clicks) in steps {
            let screen = rig.press(&keys).screen(width, height);
            prop_assert!(screen.is_ascii());
            prop_assert!(width < 12 || height == 0 || screen.contains("SIMULATED"), "{screen}");
            if clicks {
                rig.click(width / 3, height / 2);
            }
        }
    }
}
