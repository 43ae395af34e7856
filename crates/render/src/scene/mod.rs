//! The scene graph of a drawing: a card (box) for each input, node and output, and links (edges) between them.
//!
//! Two kinds of value get no link, and are named in the cards that use them: constants, and values from far away, such
//! as an attention mask, whose links would cross the whole model.

mod build;
mod card;
mod family;

pub use build::panels;
pub use family::Family;

/// A graph, a subgraph or a function.
pub struct Panel {
    pub title: String,
    pub cards: Vec<Card>,
    /// The layer of each card, from the top. Every link leads to a later layer.
    pub layers: Vec<usize>,
    pub links: Vec<Link>,
}

pub struct Card {
    /// The id is unique in the whole drawing.
    pub id: usize,
    pub family: Family,
    pub title: String,
    pub rows: Vec<Row>,
    /// The labels of the outgoing links.
    pub captions: Vec<String>,
    /// The multi-line text of the tooltip.
    pub details: String,
    /// The ids of the cards that produce this card's inputs, whether or not a link is drawn.
    pub sources: Vec<usize>,
    pub bodies: Vec<Panel>,
}

pub struct Row {
    /// An input's position, or an attribute's name.
    pub key: String,
    pub text: String,
    /// Whether the row stands for a link that is too long to draw.
    pub is_distant: bool,
}

/// An edge between two cards, which are given by their indices in the panel.
pub struct Link {
    pub from: usize,
    pub to: usize,
    /// The value's name and type.
    pub details: String,
    pub shape: String,
    /// Whether the link belongs to shape arithmetic rather than data.
    pub is_minor: bool,
}
