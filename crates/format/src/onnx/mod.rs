//! ONNX's own files: models, their external data, and `.pb` values.

mod decode;
mod elements;
mod encode;
mod external;
mod load;
mod neighbours;
pub mod packing;
mod save;
mod schema;
mod tensors;
mod types;
mod values;

pub use external::LoadOptions;
pub use load::{load_model, load_model_with, model_from_bytes, model_from_bytes_with, model_from_reader};
pub use save::{SaveOptions, model_to_bytes, model_to_unlimited_bytes, save_model, save_model_beside};
pub use values::{read_tensor, read_value, write_value};
