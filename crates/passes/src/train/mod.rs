//! Training graphs: a model with a new head, its loss, and the gradients of the loss.

mod head;
mod objective;
mod weights;

pub use head::with_new_head;
pub use objective::{Loss, Objective, objective};
pub use weights::chosen_weights;
