//! The HTML viewer: the SVG in a standalone page, with a script that pans, zooms and searches it. The script reads
//! everything from the SVG, so no text from the model ever becomes part of the script.

use sardonyx_graph::Model;

use crate::svg::{escaped, to_svg};
use crate::words;

/// Renders a self-contained HTML page, which is not allowed to load any other resource.
pub fn to_html(model: &Model) -> String {
    format!(
        include_str!("page.html"),
        title = escaped(&words::name(&model.graph.name)),
        style = include_str!("page.css"),
        drawing = to_svg(model),
        script = include_str!("viewer.js"),
    )
}
