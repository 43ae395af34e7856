//! The graphs that training runs: a model with a new head, with a loss, and with the gradients of that.

mod head;
mod objective;
mod weights;

pub use head::with_new_head;
pub use objective::{Loss, Objective, objective};
pub use weights::chosen_weights;
