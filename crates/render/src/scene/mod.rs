//! What a picture shows: a card for each input, node and output, and lines between them.
//!
//! Two things are left off the lines. Constants are written in the cards that use them. So are values that
//! come from far away, since the lines of an attention mask would otherwise cross the whole model.

mod build;
mod card;
mod family;

pub use build::panels;
pub use family::Family;

/// A graph, a subgraph or a function.
pub struct Panel {
    pub title: String,
    pub cards: Vec<Card>,
    /// The layer of each card, from the top. Every link leads to a later one.
    pub layers: Vec<usize>,
    pub links: Vec<Link>,
}

pub struct Card {
    /// Its own in the whole picture.
    pub id: usize,
    pub family: Family,
    pub title: String,
    pub rows: Vec<Row>,
    /// What is written beside the lines that leave it.
    pub captions: Vec<String>,
    /// All that is known of it, in lines.
    pub details: String,
    /// The ids of the cards that it takes values from, whether or not a line shows that.
    pub sources: Vec<usize>,
    pub bodies: Vec<Panel>,
}

pub struct Row {
    /// An input's position, or an attribute's name.
    pub key: String,
    pub text: String,
    /// It stands for a line that is not drawn.
    pub is_distant: bool,
}

/// A value on its way between two cards, which are given by their positions in the panel.
pub struct Link {
    pub from: usize,
    pub to: usize,
    /// The value's name and type.
    pub details: String,
    pub shape: String,
    /// It carries sizes rather than data.
    pub is_minor: bool,
}
