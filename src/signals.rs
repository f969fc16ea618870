//! Ctrl-C ends the command at once, unless a draft is open. Then it asks the work to stop, and a second one ends it.

use std::sync::{
    Arc, LazyLock, Mutex, Once, PoisonError,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use signal_hook::{consts, flag};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static MAY_END: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| Arc::new(true.into()));
static DELAYS: Mutex<usize> = Mutex::new(0);

/// Only the command calls this, for a library's signals are its host's.
pub(crate) fn handle() {
    static HANDLED: Once = Once::new();
    HANDLED.call_once(|| {
        for &signal in consts::TERM_SIGNALS {
            _ = flag::register_conditional_default(signal, MAY_END.clone());
            _ = flag::register(signal, INTERRUPTED.clone());
            _ = flag::register(signal, MAY_END.clone());
        }
        // A write past the limit on a file's size then fails, as on a full disk.
        #[cfg(unix)]
        let _ = flag::register(consts::SIGXFSZ, Arc::default());
    });
}

pub(crate) fn interrupted() -> bool {
    INTERRUPTED.load(SeqCst)
}

/// While there is one, the first signal only makes [`interrupted`] true.
pub(crate) struct Delay(());

fn count_delays(change: isize) {
    let mut delays = DELAYS.lock().unwrap_or_else(PoisonError::into_inner);
    *delays = delays.strict_add_signed(change);
    MAY_END.store(*delays == 0 || interrupted(), SeqCst);
}

impl Delay {
    pub(crate) fn new() -> Self {
        count_delays(1);
        Self(())
    }
}

impl Drop for Delay {
    fn drop(&mut self) {
        count_delays(-1);
    }
}
