//! Says what a file is, when it is not what was expected.

use sardonyx_tensor::{Error, err};

/// How much of a file [`identify`] looks at.
pub const HEAD: usize = 512;

/// What a file turned out to be, and what to do about it.
pub struct Identity {
    pub what: &'static str,
    pub hint: Option<&'static str>,
}

impl Identity {
    pub fn into_error(self, expected: &str) -> Error {
        self.hint.into_iter().fold(err!(Format, "it is {}, not {expected}", self.what), Error::with_hint)
    }

    /// Whether the file is what a failed download leaves, such as a web page or a Git LFS pointer.
    pub fn is_failed_download(&self) -> bool {
        [LFS_POINTER, ANNEX_POINTER, WEB_PAGE].contains(&self.what)
    }
}

const LFS_POINTER: &str = "a Git LFS pointer";
const ANNEX_POINTER: &str = "a git-annex pointer";
const WEB_PAGE: &str = "an HTML page";

const DOWNLOAD_AGAIN: &str = "the download failed; fetch the file again";
const UNPACK: &str = "unpack it first; `sardonyx verify` takes a Model Zoo .tar.gz as it is";
const EXPORT: &str = "export it to ONNX with the framework that wrote it";
const MODEL_FIRST: &str = "this is data; the model comes first, and its inputs after it";

/// The bytes that a format has at an offset, its name, and a hint.
const SIGNATURES: &[(usize, &[u8], &str, &str)] = &[
    (
        0,
        b"version https://git-lfs",
        LFS_POINTER,
        "fetch the real file with `git lfs pull`, or download it from the repository's page",
    ),
    (0, b"/annex/objects/", ANNEX_POINTER, "fetch the real file with `git annex get`"),
    (
        0,
        b"PK\x03\x04",
        "a zip archive",
        "unzip it; if it is a PyTorch or Keras checkpoint, export it to ONNX with that framework",
    ),
    (0, b"\x1f\x8b", "a gzip archive", UNPACK),
    (0, b"BZh", "a bzip2 archive", "unpack it first"),
    (0, b"\xfd7zXZ", "an xz archive", "unpack it first"),
    (0, b"\x28\xb5\x2f\xfd", "a Zstandard archive", "unpack it first"),
    (0, b"7z\xbc\xaf", "a 7-Zip archive", "unpack it first"),
    (257, b"ustar", "a tar archive", UNPACK),
    (4, b"ORTM", "in ONNX Runtime's own .ort format", "use the .onnx file that it was made from"),
    (4, b"TFL3", "a TensorFlow Lite model", "convert it to ONNX with tf2onnx"),
    (0, b"GGUF", "a GGUF model", "look for an ONNX export of the same model"),
    (0, b"\x89HDF", "an HDF5 file, such as a Keras model", EXPORT),
    (0, b"\x80\x02", "a Python pickle", EXPORT),
    (0, b"\x80\x03", "a Python pickle", EXPORT),
    (0, b"\x80\x04", "a Python pickle", EXPORT),
    (0, b"\x80\x05", "a Python pickle", EXPORT),
    (8, b"{\"", "a safetensors file, which holds weights but no graph", EXPORT),
    (0, b"\x93NUMPY", "a NumPy array", MODEL_FIRST),
    (0, b"\x89PNG", "a PNG image", MODEL_FIRST),
    (0, b"\xff\xd8\xff", "a JPEG image", MODEL_FIRST),
];

/// Recognises a file by its first bytes.
pub fn identify(head: &[u8]) -> Option<Identity> {
    let head = &head[..head.len().min(HEAD)];
    let known = |what, hint| Some(Identity { what, hint: Some(hint) });
    if head.is_empty() {
        return known("empty", DOWNLOAD_AGAIN);
    }
    for &(offset, signature, what, hint) in SIGNATURES {
        if head.get(offset..).is_some_and(|rest| rest.starts_with(signature)) {
            return known(what, hint);
        }
    }
    if head.iter().all(|&byte| byte == 0) {
        return known("blank, with zeros where its contents should be", DOWNLOAD_AGAIN);
    }
    if head.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) {
        return None;
    }
    let text = String::from_utf8_lossy(head).to_lowercase();
    let text = text.trim_start_matches('\u{feff}').trim_start();
    if text.contains("<!doctype html") || text.contains("<html") {
        known(WEB_PAGE, "the link led to a web page; use the page's download or \"raw\" link")
    } else if text.starts_with("<?xml") {
        known("an XML document", "a server may have sent an error in place of the file; read it to see")
    } else if text.contains("ir_version") || text.contains("irversion") {
        known("in one of ONNX's text formats", "save it in the binary format with onnx.save")
    } else if text.starts_with(['{', '[']) {
        Some(Identity { what: "JSON text", hint: None })
    } else {
        Some(Identity { what: "plain text", hint: None })
    }
}
