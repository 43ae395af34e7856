//! What verification found. Each part prints as text for a person.

use std::fmt;
use std::path::PathBuf;

use sardonyx_tensor::Error;

/// The outcome of [`verify`](crate::verify).
#[derive(Clone, Debug)]
#[must_use = "a failure is in the report, and is not an `Err`"]
#[non_exhaustive]
pub struct Report {
    /// One entry for each model, or for a path that gave none. Never empty.
    pub models: Vec<ModelReport>,
}

/// The outcome for one model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelReport {
    /// Where the model is. An archive stands in the path as if it were a folder.
    pub path: PathBuf,
    /// One entry for each test set.
    pub sets: Vec<SetReport>,
    /// The [warnings](crate::Session::warnings) of its session.
    pub warnings: Vec<String>,
    /// Why no test set could be run.
    pub error: Option<Error>,
}

/// The outcome for one test set.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SetReport {
    /// The name of its folder or file.
    pub name: String,
    /// The outputs that are not as expected.
    pub mismatches: Vec<Mismatch>,
    /// What was done to make the stored values fit the model.
    pub notes: Vec<String>,
    /// Why it could not be read or run.
    pub error: Option<Error>,
}

/// An output that is not as expected.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mismatch {
    /// Its name, followed by the position or key if it is a part of a sequence or a map.
    pub output: String,
    /// How it differs.
    pub difference: Difference,
}

/// How an output differs from the expected one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Difference {
    /// It has another type, shape, length or keys.
    #[non_exhaustive]
    Form {
        /// What the model gave.
        got: String,
        /// What is stored.
        expected: String,
    },
    /// Some elements are out of tolerance. The worst is the one of them that is furthest off.
    #[non_exhaustive]
    Elements {
        /// How many are out of tolerance.
        count: usize,
        /// How many there are.
        total: usize,
        /// The index of the worst.
        worst: Vec<usize>,
        /// What the model gave there.
        got: String,
        /// What is stored there.
        expected: String,
        /// The distance between the two: infinite for strings, and where only one is finite.
        gap: f64,
        /// The distance that would have passed.
        allowed: f64,
    },
}

impl Report {
    /// Whether every model passed.
    pub fn passed(&self) -> bool {
        self.models.iter().all(ModelReport::passed)
    }

    /// The last line of the report's text, such as `3 passed, 1 failed`.
    pub fn tally(&self) -> String {
        let (passed, failed) = self.counts();
        format!("{passed} passed, {failed} failed")
    }

    pub(super) fn counts(&self) -> (usize, usize) {
        let passed = self.models.iter().filter(|model| model.passed()).count();
        (passed, self.models.len() - passed)
    }
}

/// Joins the outcomes of several calls into one report.
impl FromIterator<ModelReport> for Report {
    fn from_iter<I: IntoIterator<Item = ModelReport>>(models: I) -> Self {
        Self { models: models.into_iter().collect() }
    }
}

impl ModelReport {
    /// Whether it has test sets, and passed them all.
    pub fn passed(&self) -> bool {
        self.error.is_none() && self.sets.iter().all(SetReport::passed)
    }
}

impl SetReport {
    /// Whether it ran, and every output was as expected.
    pub fn passed(&self) -> bool {
        self.error.is_none() && self.mismatches.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.models.iter().try_for_each(|model| writeln!(f, "{model}"))?;
        f.write_str(&self.tally())
    }
}

impl fmt::Display for ModelReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}  {}", if self.passed() { "PASS" } else { "FAIL" }, self.path.display())?;
        if self.error.is_none() {
            let passed = self.sets.iter().filter(|set| set.passed()).count();
            write!(f, "  ({passed} of {} test sets)", self.sets.len())?;
        }
        let mut lines: Vec<String> = self.error.iter().map(Error::to_string).collect();
        for set in &self.sets {
            let problems = set.mismatches.iter().map(Mismatch::to_string);
            let problems = problems.chain(set.error.iter().map(Error::to_string));
            lines.extend(problems.map(|problem| format!("{}: {problem}", set.name)));
        }
        for note in self.sets.iter().flat_map(|set| &set.notes).map(|note| format!("note: {note}")) {
            if !lines.contains(&note) {
                lines.push(note);
            }
        }
        lines.iter().flat_map(|text| text.lines()).try_for_each(|line| write!(f, "\n      {line}"))
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let output = &self.output;
        match &self.difference {
            Difference::Form { got, expected } => {
                write!(f, "output {output:?} is {got}, expected {expected}")
            }
            Difference::Elements { count, total, worst, got, expected, gap, allowed } => {
                write!(f, "output {output:?} differs in {count} of {total} elements")?;
                write!(f, "\n  the worst is at {worst:?}: got {got}, expected {expected}")?;
                if gap.is_finite() {
                    write!(f, " (off by {gap:.2e}, allowed {allowed:.2e})")?;
                }
                Ok(())
            }
        }
    }
}
