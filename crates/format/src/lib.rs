//! Reads and writes `.onnx` files with their external data, and has the file handling that data files share.
//!
//! Protobuf is read and written here by hand, straight to and from the graph. Generated code would
//! hold a whole file in memory, copy every weight twice, and drop the fields that it does not know.

#[cfg(target_endian = "big")]
compile_error!("tensors are read from files as they lie there, which needs a little-endian machine");

pub mod access;
pub mod atomic;
pub mod file;
pub mod identify;
pub mod model_folder;
mod onnx;
mod open_file;
pub mod temporary;
mod wire;

pub use atomic::write_file;
pub use onnx::{
    LoadOptions, SaveOptions, load_model, load_model_with, model_from_bytes, model_from_bytes_with,
    model_from_reader, model_to_bytes, model_to_unlimited_bytes, packing, read_tensor, read_value,
    save_model, save_model_beside, write_value,
};
pub use temporary::clean_up_on_signals;
