//! Random steps from a seed. Few names and nearby IDs are used, so that commands meet each other.

mod grammar;
mod mutations;

use fastrand::Rng;
use penstock_tests::{Command, Stop};

use crate::comparable::is_comparable;
use crate::episode::Step;

const KEYS: [&str; 3] = ["s", "t", "u"];
const GROUPS: [&str; 4] = ["s g", "s h", "t g", "t h"];

/// The key for generated IDs. Its last ID is kept in the future, so that the clock does not affect its IDs.
const FUTURE_KEY: &str = "future";

pub struct Generator {
    rng: Rng,
    /// The millisecond part of the newest ID given to each key.
    newest: [u64; KEYS.len()],
    /// The key that the command being written is about.
    key: usize,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            newest: [0; KEYS.len()],
            key: 0,
        }
    }

    pub fn generate_episode(mut self, length: usize, restarts: usize) -> Vec<Step> {
        let mut steps = Vec::new();
        for done in 1..=length {
            // Most commands need a group, and would only fail once a deletion had taken it.
            if done % 25 == 1 {
                steps.extend(GROUPS.map(create_group));
            }
            steps.push(Step::Run(self.generate_step()));
            let restart = done * restarts / length > (done - 1) * restarts / length;
            if restart {
                steps.push(Step::Restart(
                    [Stop::Kill, Stop::Terminate][self.rng.usize(..2)],
                ));
            }
            if restart || done % 25 == 0 {
                steps.extend(KEYS.into_iter().chain([FUTURE_KEY]).map(create_inspection));
            }
        }
        steps
    }

    fn generate_step(&mut self) -> Vec<Command> {
        if self.rng.u8(..25) > 0 {
            return self.generate_commands();
        }
        let mut commands = Vec::new();
        if self.rng.u8(..3) == 0 {
            commands.push(self.generate_command("WATCH {key}"));
            commands.extend(self.generate_commands());
        }
        commands.push("MULTI".into());
        for _ in 0..self.rng.u8(..5) {
            commands.extend(self.generate_commands());
        }
        commands.push(self.generate_command("(EXEC|EXEC|EXEC|EXEC|DISCARD)"));
        commands
    }

    fn generate_commands(&mut self) -> Vec<Command> {
        self.key = [0, 0, 0, 0, 0, 0, 1, 1, 1, 2][self.rng.usize(..10)];
        match self.rng.u16(..300) {
            0 => (0..self.rng.u8(50..130))
                .map(|_| self.generate_command("XADD {key} {next} f v"))
                .collect(),
            1..=5 => self.generate_approximate_trim(),
            6..=20 => self.generate_future_command(),
            21..=23 => vec![self.generate_command(grammar::BLOCKING_READ)],
            _ => loop {
                let template = grammar::pick_template(&mut self.rng);
                let mut command = self.generate_command(template);
                if self.rng.u8(..8) == 0 {
                    mutations::mutate_command(&mut command, &mut self.rng);
                }
                if self.rng.u8(..10) == 0 {
                    mutations::lowercase_keywords(&mut command);
                }
                if is_comparable(&command) {
                    break vec![command];
                }
            },
        }
    }

    /// The servers' blocks need not line up, so an exact trim makes the streams equal again.
    fn generate_approximate_trim(&mut self) -> Vec<Command> {
        let policy = self.expand("{policy}");
        let (strategy, bound) = match self.rng.bool() {
            true => ("MAXLEN", self.expand("(0|5|20|120)")),
            false => ("MINID", self.expand("{ms}")),
        };
        let trim = format!("{policy} {strategy} ~ {bound} (||LIMIT (0|1|100))");
        vec![
            self.generate_command(&format!(
                "(XTRIM {{key}} {trim}|XADD {{key}} {trim} {{next}} f v)"
            )),
            self.generate_command(&format!("XTRIM {{key}} {policy} {strategy} {bound}")),
        ]
    }

    fn generate_future_command(&mut self) -> Vec<Command> {
        let lines = [
            format!("XADD {FUTURE_KEY} 9000000000000-* f v"),
            grammar::FUTURE.into(),
        ];
        lines
            .map(|line| self.generate_command(&line.replace("{key}", FUTURE_KEY)))
            .into()
    }

    fn generate_command(&mut self, template: &str) -> Command {
        self.expand(template).into()
    }

    /// Picks one branch of each `(a|b)` and fills in each `{name}`.
    fn expand(&mut self, template: &str) -> String {
        let Some(open) = template.find(['(', '{']) else {
            return template.into();
        };
        let (branches, rest) = grammar::split_group(&template[open..]);
        let middle = match &template[open..=open] {
            "{" => self.expand_placeholder(branches[0]),
            _ => {
                let branch = branches[self.rng.usize(..branches.len())];
                self.expand(branch)
            }
        };
        format!("{}{middle}{}", &template[..open], self.expand(rest))
    }

    fn expand_placeholder(&mut self, name: &str) -> String {
        let newest = &mut self.newest[self.key];
        match name {
            "key" => KEYS[self.key].into(),
            "next" => {
                *newest += 1;
                newest.to_string()
            }
            "newest" => newest.to_string(),
            "ms" => {
                let max_distance = [4, 10, 30][self.rng.usize(..3)];
                (*newest + 1)
                    .saturating_sub(self.rng.u64(..max_distance))
                    .to_string()
            }
            // Far apart, so that no two expiry times are equal on one server alone.
            "ttl" => (self.rng.u32(10..1_000_000) * 1000).to_string(),
            "exclusive" => "(".into(),
            _ => self.expand(grammar::get_rule(name)),
        }
    }
}

fn create_group(names: &str) -> Step {
    Step::Run(vec![format!("XGROUP CREATE {names} 0 MKSTREAM").into()])
}

fn create_inspection(key: &str) -> Step {
    Step::Run(vec![format!("XINFO STREAM {key} FULL COUNT 0").into()])
}
