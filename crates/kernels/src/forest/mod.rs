//! Ensembles of decision trees.
//!
//! Features become integer keys that sort as they do, with NaN below all. Every kind of test, with either
//! route for NaN, is then the same question: is the key in a range? A node's children lie side by side,
//! so the answer is added to an index and nothing branches on data. A leaf leads back to itself. Several
//! walks advance in step, which hides the latency of each one's loads.

mod compile;
mod key;
#[cfg(test)]
mod tests;
mod walk;

pub use key::Feature;

/// Where a tree starts, or where a test leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Branch(u32),
    Leaf(u32),
}

/// How a feature is compared with a threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    AtMost,
    Less,
    AtLeast,
    Greater,
    Equal,
    NotEqual,
}

#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub feature: u32,
    pub test: Test,
    pub threshold: f64,
    /// The outcome for a feature that is NaN.
    pub if_missing: bool,
    pub yes: Link,
    pub no: Link,
}

/// What the leaves give to the scores.
#[derive(Clone, Debug)]
pub struct Votes {
    /// Where each leaf's votes start, and where the last one's end.
    pub starts: Vec<u32>,
    /// The score that each vote is for.
    pub targets: Vec<u32>,
    pub weights: Vec<f64>,
}

/// How the votes for a score are combined. With none, it is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Sum,
    Min,
    Max,
}

/// Trees that are ready for features of type `F`.
#[derive(Debug)]
pub struct Forest<F: Feature> {
    /// Every root, and each child that a key can lead to, is among these, and every column is in `features`.
    nodes: Vec<Node<F::Key>>,
    trees: Vec<Tree>,
    /// The feature in each column of keys: those that are tested, and at least one.
    features: Vec<u32>,
    votes: Votes,
    /// A count, if every leaf votes for just that many first scores, in order. Most do in real forests.
    votes_of_all: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Node<K> {
    /// In a leaf, whose range holds every key wherever it starts, this is the leaf's number.
    low: K,
    span: K,
    column: u32,
    /// The child for keys in the range. That for the others comes next.
    children: u32,
}

#[derive(Clone, Copy, Debug)]
struct Tree {
    root: u32,
    /// The most steps to a leaf.
    depth: u32,
}
