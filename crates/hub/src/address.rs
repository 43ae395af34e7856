//! `hf://OWNER/NAME[@REVISION][/FILE]`.

use std::fmt;
use std::path::Path;

use percent_encoding::percent_decode_str;
use sardonyx_tensor::{Result, err};

#[derive(Debug, PartialEq)]
pub struct Address {
    /// `OWNER/NAME`.
    pub repository: String,
    pub revision: String,
    pub file: Option<String>,
}

/// Whether a path stays inside the folder that it is joined to, on any system.
pub(crate) fn is_relative_path(path: &str) -> bool {
    path.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.contains(['\\', ':', '\0']))
}

impl Address {
    /// `None` for a path on this machine.
    pub fn of(path: &Path) -> Option<Result<Self>> {
        // Python's `Path` makes one slash of the two.
        let text = path.to_str()?;
        let rest = text.strip_prefix("hf://").or(text.strip_prefix("hf:/").filter(|_| !path.exists()))?;
        Some(
            Self::parse(rest.trim_end_matches('/'))
                .ok_or_else(|| err!(Input, "{text:?} is not of the form hf://OWNER/NAME[@REVISION][/FILE]")),
        )
    }

    fn parse(text: &str) -> Option<Self> {
        let (owner, rest) = text.split_once('/')?;
        let (name, rest) = rest.split_at(rest.find(['@', '/']).unwrap_or(rest.len()));
        let (revision, file) = match rest.strip_prefix('@') {
            // The revision of a pull request has slashes of its own.
            Some(rest) => rest.split_at(
                rest.match_indices('/')
                    .nth(if rest.starts_with("refs/") { 2 } else { 0 })
                    .map_or(rest.len(), |slash| slash.0),
            ),
            None => ("main", rest),
        };
        let (revision, file) = (percent_decode_str(revision).decode_utf8().ok()?, file.strip_prefix('/'));
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let is_valid = is_name(owner)
            && is_name(name)
            && [owner, name, &revision].into_iter().chain(file).all(is_relative_path);
        is_valid.then(|| Self {
            repository: format!("{owner}/{name}"),
            revision: revision.into(),
            file: file.map(str::to_owned),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hf://{}", self.repository)?;
        if self.revision != "main" {
            write!(f, "@{}", self.revision)?;
        }
        self.file.iter().try_for_each(|file| write!(f, "/{file}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_revisions_and_files() {
        let cases = [
            ("a/b", Some(("main", None))),
            ("a/b@v1.0/onnx/model.onnx", Some(("v1.0", Some("onnx/model.onnx")))),
            ("a/b@refs/pr/3/m.onnx", Some(("refs/pr/3", Some("m.onnx")))),
            ("a/b@fix%2Fshapes", Some(("fix/shapes", None))),
            ("a/b/../../c", None),
            ("a/b@..", None),
            ("a/b@", None),
            ("a", None),
        ];
        for (text, expected) in cases {
            let parsed = Address::parse(text);
            assert_eq!(
                parsed.as_ref().map(|address| (&*address.revision, address.file.as_deref())),
                expected,
                "{text}"
            );
        }
    }
}
