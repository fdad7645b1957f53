//! Shrinks a diverging episode until no single step can be left out.

use crate::episode::{Divergence, EpisodeRunner, Step};

pub fn shrink(
    runner: &EpisodeRunner,
    mut steps: Vec<Step>,
    mut divergence: Divergence,
) -> Divergence {
    steps.truncate(divergence.step + 1);
    let mut chunk = steps.len().div_ceil(2);
    loop {
        let length_before = steps.len();
        let mut start = 0;
        // The last step is the one that diverges, and always stays.
        while start + 1 < steps.len() {
            let mut shorter = steps.clone();
            shorter.drain(start..(start + chunk).min(steps.len() - 1));
            match runner.run_episode(&shorter) {
                Err(repeated) if repeated.command == divergence.command => {
                    shorter.truncate(repeated.step + 1);
                    (steps, divergence) = (shorter, repeated);
                }
                _ => start += chunk,
            }
        }
        if chunk == 1 && steps.len() == length_before {
            return divergence;
        }
        chunk = chunk.div_ceil(2).min(steps.len());
    }
}
