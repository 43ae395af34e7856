//! Renders a model as text, SVG, HTML or DOT.
//!
//! Nothing is inferred here: the types shown are those of each graph's inputs, outputs and `value_infos`.
//! Any model can be shown, even one with cycles or undefined values, and only tiny weights are read.
//!
//! A drawing is made in three steps: `scene` decides what is shown, `layout` positions it, and `svg` or `dot`
//! serialises it.
#![forbid(unsafe_code)]

mod dot;
mod layout;
mod page;
mod scene;
mod scope;
mod svg;
mod text;
pub mod words;

pub use dot::to_dot;
pub use page::to_html;
pub use svg::to_svg;
pub use text::to_text;
