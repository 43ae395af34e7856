//! A model as text and as pictures.

use std::fmt;
use std::path::Path;

use sardonyx_render as render;
use sardonyx_tensor::{Result, err};

use crate::Model;

impl Model {
    /// Writes a picture of the model, in the format of the path's extension: `.svg`, `.html` or `.dot`.
    ///
    /// Any model can be drawn, whether or not it is valid. The file is replaced whole or not at all.
    pub fn draw(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let picture = match extension.as_str() {
            "svg" => self.to_svg(),
            "html" | "htm" => self.to_html(),
            "dot" | "gv" => self.to_dot(),
            _ => {
                let error = err!(Input, "cannot tell what kind of picture {} should be", path.display());
                return Err(error.with_hint("end its name in .svg, .html or .dot"));
            }
        };
        sardonyx_format::write_file(path, picture.as_bytes())
    }

    /// A picture of the model, its subgraphs and its functions, with the shape of each value.
    pub fn to_svg(&self) -> String {
        render::to_svg(self.described())
    }

    /// The picture in a web page that can pan, zoom and search it, and needs no other file.
    pub fn to_html(&self) -> String {
        render::to_html(self.described())
    }

    /// The picture in the language of Graphviz.
    pub fn to_dot(&self) -> String {
        render::to_dot(self.described())
    }
}

/// One node to a line, with types, attributes and small constants. It is for reading, and may change
/// between releases.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&render::to_text(self.described()))
    }
}
