//! Progress bars, which show on a terminal only.

use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};
use sardonyx::Result;

pub fn bar(template: &str) -> ProgressBar {
    ProgressStyle::with_template(template).into_iter().fold(ProgressBar::no_length(), ProgressBar::with_style)
}

/// A model's file, with a bar while it is downloaded.
pub fn locate(model: &Path) -> Result<PathBuf> {
    let bar = bar("{prefix} {bar:30} {bytes}/{total_bytes} {eta}");
    let shown = bar.clone();
    let file = sardonyx::locate_model_with(model, move |name, done, total| {
        shown.set_prefix(name.escape_debug().to_string());
        shown.set_length(total.unwrap_or(done));
        shown.set_position(done);
    });
    bar.finish_and_clear();
    file
}
