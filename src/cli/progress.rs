//! A progress bar for work that turns out to be long. It shows only on a terminal.

use std::{
    cell::OnceCell,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::{consts::TERM_SIGNALS, flag};

use super::host;

const QUIET: Duration = Duration::from_millis(500);

/// Returns a [`crate::Progress`]. The bar is cleared when that is dropped.
pub(super) fn bar(doing: &'static str) -> impl Fn(u64, u64) -> bool {
    let (started, bar, interruption) = (Instant::now(), OnceCell::new(), host::interruption());
    move |done, all| {
        if let Some(is_interrupted) = &interruption {
            return !is_interrupted();
        }
        if started.elapsed() > QUIET {
            let style =
                || ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left").expect("a valid template");
            let new =
                || ProgressBar::new(all).with_style(style()).with_message(doing).with_finish(ProgressFinish::AndClear);
            bar.get_or_init(new).update(|state| {
                state.set_len(all);
                state.set_pos(done);
            });
        }
        true
    }
}

/// For work that has a draft to remove. The first Ctrl-C asks it to stop, and a second ends the process.
pub(super) fn interruptible_bar(doing: &'static str) -> impl Fn(u64, u64) -> bool {
    let (interrupted, bar) = (Arc::new(AtomicBool::new(false)), bar(doing));
    // A host's signals are its own.
    for &signal in TERM_SIGNALS.iter().filter(|_| host::interruption().is_none()) {
        _ = flag::register_conditional_default(signal, interrupted.clone());
        _ = flag::register(signal, interrupted.clone());
    }
    move |done, all| bar(done, all) && !interrupted.load(Relaxed)
}
