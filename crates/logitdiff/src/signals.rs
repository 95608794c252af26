//! Cleans up when the command is interrupted or asked to end.

use std::sync::atomic::{AtomicBool, Ordering};

static CTRL_C_CANCELS: AtomicBool = AtomicBool::new(false);
static CANCELLED: AtomicBool = AtomicBool::new(false);

/// From now on the first Ctrl-C only asks the work to stop, so that it can still report.
pub fn let_ctrl_c_cancel() {
    CTRL_C_CANCELS.store(true, Ordering::Relaxed);
}

pub fn is_cancelled() -> bool {
    CANCELLED.load(Ordering::Relaxed)
}

/// The process still ends by the signal, as shells and CI systems expect.
#[cfg(unix)]
pub fn clean_up_before_ending() {
    use logitdiff_files::temporary;
    use signal_hook::consts::{SIGINT, SIGTERM};
    use signal_hook::iterator::Signals;
    use signal_hook::low_level::emulate_default_handler;

    // Without the handlers, temporary files may be left behind.
    let Ok(mut signals) = Signals::new([SIGINT, SIGTERM]) else {
        return;
    };
    std::thread::spawn(move || {
        for signal in &mut signals {
            if signal == SIGINT && CTRL_C_CANCELS.swap(false, Ordering::Relaxed) {
                CANCELLED.store(true, Ordering::Relaxed);
                continue;
            }
            temporary::remove_all(|| drop(emulate_default_handler(signal)));
        }
    });
}

#[cfg(not(unix))]
pub fn clean_up_before_ending() {}
