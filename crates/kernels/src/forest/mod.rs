//! Branchless inference for tree ensembles (random forests and gradient boosting).
//!
//! Features are mapped to order-preserving integer keys, with NaN lowest. Every comparison, with either route for NaN,
//! then becomes a range test on the key. A node's children are adjacent, so the result is added to an index and nothing
//! branches on data. A leaf links to itself. Several traversals are interleaved to hide load latency.

mod compile;
mod key;
#[cfg(test)]
mod tests;
mod walk;

pub use key::Feature;

/// A reference to a root or a child node.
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

/// The leaf values. Each leaf has a list of votes, and each vote is a weight for one target score.
#[derive(Clone, Debug)]
pub struct Votes {
    /// The offset of each leaf's votes, followed by the total number of votes (CSR layout).
    pub starts: Vec<u32>,
    /// The score that each vote is for.
    pub targets: Vec<u32>,
    pub weights: Vec<f64>,
}

/// How the votes for a score are combined. A score with no votes is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Sum,
    Min,
    Max,
}

/// A tree ensemble compiled for features of type `F`.
#[derive(Debug)]
pub struct Forest<F: Feature> {
    /// Invariant: every root and reachable child indexes `nodes`, and every node's column indexes `features`.
    nodes: Vec<Node<F::Key>>,
    trees: Vec<Tree>,
    /// The feature index of each column of keys. Only tested features have a column, and there is at least one.
    features: Vec<u32>,
    votes: Votes,
    /// `Some(n)` if every leaf votes for exactly the targets `0..n` in order, as in most real forests.
    votes_of_all: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Node<K> {
    /// The start of the key range. A leaf's range covers all keys, so it stores its leaf index here.
    low: K,
    span: K,
    column: u32,
    /// The index of the child for keys in the range. The other child follows it.
    children: u32,
}

#[derive(Clone, Copy, Debug)]
struct Tree {
    root: u32,
    depth: u32,
}
