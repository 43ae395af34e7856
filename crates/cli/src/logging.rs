//! Prints the library's log records on standard error, for the command and for the Python package.

use log::{LevelFilter, Log, Metadata, Record};

use crate::text::tell;

struct StandardError;

impl Log for StandardError {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("sardonyx::")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            tell(record.target(), record.args());
        }
    }

    fn flush(&self) {}
}

/// Sets what is printed from now on: 0 is warnings, 1 is the level `info`, and more is `debug` too. Returns the
/// verbosity before.
pub fn set_verbosity(verbosity: u8) -> u8 {
    const LEVELS: [LevelFilter; 3] = [LevelFilter::Warn, LevelFilter::Info, LevelFilter::Debug];
    let before = LEVELS.iter().position(|&level| level == log::max_level()).unwrap_or(0);
    // This fails only if the logger is installed already.
    _ = log::set_logger(&StandardError);
    log::set_max_level(LEVELS[usize::from(verbosity.min(2))]);
    before as u8
}
