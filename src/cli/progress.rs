//! A progress bar for work that turns out to be long. It shows only on a terminal.

use std::{
    cell::OnceCell,
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const QUIET: Duration = Duration::from_millis(500);

/// Returns a [`crate::Progress`]. The bar is cleared when that is dropped.
pub(super) fn bar(doing: &'static str) -> impl Fn(u64, u64) -> bool {
    let (started, bar) = (Instant::now(), OnceCell::new());
    move |done, all| {
        if started.elapsed() > QUIET {
            let style =
                || ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left").expect("a valid template");
            let new =
                || ProgressBar::new(all).with_style(style()).with_message(doing).with_finish(ProgressFinish::AndClear);
            bar.get_or_init(new).set_position(done);
        }
        true
    }
}
