//! The SVG in a page of its own, with a script that pans, zooms and searches it.
//!
//! The script takes all that it shows from the SVG, so nothing from the model is ever part of it.

use sardonyx_graph::Model;

use crate::svg::{escaped, to_svg};
use crate::words;

/// A page that needs no other file, and may load none.
pub fn to_html(model: &Model) -> String {
    format!(
        include_str!("page.html"),
        title = escaped(&words::name(&model.graph.name)),
        style = include_str!("page.css"),
        drawing = to_svg(model),
        script = include_str!("viewer.js"),
    )
}
