//! TfIdfVectorizer.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use crate::ml::{Positions, read_one_of};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<TfIdfVectorizer>("TfIdfVectorizer")];

/// Counts the n-grams of a pool in each row of tokens.
#[derive(Clone, Debug, PartialEq)]
pub struct TfIdfVectorizer {
    pool: Shared<Pool>,
    lengths: RangeInclusive<usize>,
    most_skipped: usize,
    /// Whether an n-gram counts once, however often it is found.
    counts_once: bool,
    width: usize,
}

/// A trie of n-grams, whose root is node 0. A token is identified by its index in `tokens`.
struct Pool {
    tokens: Positions,
    /// From a node and a token to the next node.
    steps: HashMap<(usize, usize), usize>,
    /// For each node, the column and the weight of the n-gram that ends there.
    ends: Vec<Option<(usize, f32)>>,
}

fn read_size(node: &mut NodeReader, name: &str, least: usize) -> Result<usize> {
    let value = node.required(name, NodeReader::int)?;
    let size = usize::try_from(value).ok().filter(|&size| size >= least);
    size.ok_or_else(|| err!(Invalid, "its {name} is {value}, but must be at least {least}"))
}

fn read_sizes(node: &mut NodeReader, name: &str) -> Result<Vec<usize>> {
    let size = |&value: &i64| usize::try_from(value).map_err(|_| err!(Invalid, "its {name} hold {value}"));
    node.required(name, NodeReader::ints)?.iter().map(size).collect()
}

impl Read for TfIdfVectorizer {
    fn read(node: &mut NodeReader) -> Result<Self> {
        node.required("mode", NodeReader::string)?;
        let modes = [("TF", (false, false)), ("IDF", (true, true)), ("TFIDF", (false, true))];
        let (counts_once, is_weighted) = node.choice("mode", &modes)?;
        let (columns, weights) =
            (read_sizes(node, "ngram_indexes")?, node.floats("weights")?.unwrap_or_default());
        let fits = weights.is_empty() || weights.len() == columns.len();
        ensure!(fits, "it has {} weights for {} ngram_indexes", weights.len(), columns.len());
        let shortest = read_size(node, "min_gram_length", 1)?;
        let width = columns.iter().max().map_or(0, |last| last + 1);
        ensure!(i64::try_from(width).is_ok(), "its ngram_indexes are too large");
        Ok(Self {
            pool: Shared::new(Pool::read(node, &columns, if is_weighted { weights } else { &[] })?),
            lengths: shortest..=read_size(node, "max_gram_length", shortest)?,
            most_skipped: read_size(node, "max_skip_count", 0)?,
            counts_once,
            width,
        })
    }
}

impl Pool {
    fn read(node: &mut NodeReader, columns: &[usize], weights: &[f32]) -> Result<Self> {
        let listed = read_one_of(node, &["pool_int64s", "pool_strings"])?;
        let mut pool = Self { tokens: Positions::new(&listed)?, steps: HashMap::new(), ends: vec![None] };
        let (tokens, mut starts) = (pool.tokens.of(&listed)?, read_sizes(node, "ngram_counts")?);
        starts.push(tokens.len());
        let mut ngrams = Vec::new();
        for (bounds, length) in starts.windows(2).zip(1..) {
            let part = tokens.get(bounds[0]..bounds[1]).filter(|part| part.len().is_multiple_of(length));
            let Some(part) = part else {
                bail!(Invalid, "its ngram_counts do not mark whole {length}-grams in its pool")
            };
            ngrams.extend(part.chunks_exact(length));
        }
        ensure!(
            ngrams.len() <= columns.len(),
            "it has {} ngram_indexes for {} n-grams",
            columns.len(),
            ngrams.len()
        );
        for (index, ngram) in ngrams.into_iter().enumerate() {
            let end = ngram.iter().fold(0, |node, &token| {
                *pool.steps.entry((node, token)).or_insert_with(|| {
                    pool.ends.push(None);
                    pool.ends.len() - 1
                })
            });
            let earlier =
                pool.ends[end].replace((columns[index], weights.get(index).copied().unwrap_or(1.0)));
            ensure!(earlier.is_none(), "n-gram {index} stands twice in its pool");
        }
        Ok(pool)
    }
}

impl TfIdfVectorizer {
    /// Counts the n-grams whose tokens are `stride` apart.
    fn count(&self, tokens: &[usize], stride: usize, counts: &mut [f32]) {
        // Unigrams are the same at every stride, so only stride 1 counts them.
        let shortest = (*self.lengths.start()).max(stride.min(2));
        for start in 0..tokens.len() {
            let mut node = 0;
            for (&token, length) in tokens[start..].iter().step_by(stride).zip(1..=*self.lengths.end()) {
                let Some(&next) = self.pool.steps.get(&(node, token)) else { break };
                node = next;
                if let Some((column, weight)) = self.pool.ends[node].filter(|_| length >= shortest) {
                    counts[column] = if self.counts_once { weight } else { counts[column] + weight };
                }
            }
        }
    }
}

impl Op for TfIdfVectorizer {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::F32);
        self.pool.tokens.check(cx.dtype(0)?)?;
        let rows = match cx.shape(0)? {
            [] | [_] => None,
            [rows, _] => Some(rows.clone()),
            shape => {
                bail!(Invalid, "its input has shape {}, but must be a matrix or one row", ShowDims(shape))
            }
        };
        cx.set_shape(0, rows.into_iter().chain([self.width.into()]).collect::<Dims>())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (tokens, mut output) = (self.pool.tokens.of(cx.input(0)?)?, cx.allocate(0)?);
        let len = tokens.len() / (output.len() / self.width);
        cx.cpu.threads.for_rows(
            output.as_mut_slice()?,
            self.width,
            self.width + 64 * len,
            |rows, output| {
                output.fill(0.0);
                for (row, counts) in rows.zip(output.chunks_exact_mut(self.width)) {
                    for skipped in 0..=self.most_skipped.min(len) {
                        cx.control.check()?;
                        self.count(&tokens[row * len..][..len], skipped + 1, counts);
                    }
                }
                Ok(())
            },
        )?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }
}
