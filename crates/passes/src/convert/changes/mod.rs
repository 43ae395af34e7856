//! How operators changed from one version to the next.
//!
//! A version that is not listed here only added types, or inputs and attributes whose defaults mean what the
//! version before did. The schema table tells those. An operator's first version has a rule here only if the
//! ops that it runs as cannot be written in its place.

mod arithmetic;
mod axes;
mod control;
mod layers;
mod movement;
mod quantize;
mod resize;
mod windows;

use std::sync::LazyLock;

pub use windows::avoid_empty_windows;

use super::rewrite::Rewrite;
use crate::prelude::*;

type Rule = fn(&mut Rewrite) -> Result<()>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Up,
    Down,
}

/// A rule for some operators, whose names are joined by spaces.
struct Change(Direction, i64, &'static str, Rule);

/// From the version before to this one.
const fn up(version: i64, operators: &'static str, rule: Rule) -> Change {
    Change(Direction::Up, version, operators, rule)
}

/// From this version to the one before, or to none.
const fn down(version: i64, operators: &'static str, rule: Rule) -> Change {
    Change(Direction::Down, version, operators, rule)
}

fn all() -> impl Iterator<Item = ((Direction, i64, &'static str), Rule)> {
    let families = [
        arithmetic::CHANGES,
        axes::CHANGES,
        control::CHANGES,
        layers::CHANGES,
        movement::CHANGES,
        quantize::CHANGES,
        resize::CHANGES,
        windows::CHANGES,
    ];
    families.into_iter().flatten().flat_map(|&Change(direction, version, operators, rule)| {
        operators.split(' ').map(move |operator| ((direction, version, operator), rule))
    })
}

pub fn find(direction: Direction, version: i64, operator: &str) -> Option<Rule> {
    static RULES: LazyLock<HashMap<(Direction, i64, &str), Rule>> = LazyLock::new(|| all().collect());
    RULES.get(&(direction, version, operator)).copied()
}

#[cfg(test)]
mod tests {
    use sardonyx_ops::schema;

    use super::*;

    #[test]
    fn each_rule_is_the_only_one_for_a_version_that_exists() {
        let mut seen = HashSet::new();
        for (key @ (_, version, operator), _) in all() {
            let exists =
                schema::all().iter().any(|schema| (schema.name, schema.since) == (operator, version));
            assert!(exists && seen.insert(key), "{key:?}");
        }
    }
}
