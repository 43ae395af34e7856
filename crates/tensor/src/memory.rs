//! Memory accounting: reports out-of-memory as an error, before an allocation aborts or the OOM killer strikes.
//!
//! A system that overcommits grants more memory than it has, so buffers are counted against [`Limit::Memory`]. Under an
//! address-space limit (`ulimit -v`) any allocation can fail, so headroom is kept for the small infallible ones.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Error, Limit, Result, Value, err};

/// The headroom: address space that is kept free for infallible allocations.
const HEADROOM: usize = 40 << 20;

/// Allocations under this size come out of the headroom, without probing the system.
const SMALL: usize = 2 << 20;

/// The most that a [`Value`] costs beside its elements, in a sequence and on its way through an op.
pub const VALUE_OVERHEAD: usize = 512;

/// The total bytes of all live buffers.
static HELD: AtomicUsize = AtomicUsize::new(0);

/// A reservation against [`Limit::Memory`], which is released on drop.
pub(crate) struct Reservation(usize);

impl Reservation {
    #[inline]
    pub fn new(bytes: usize) -> Result<Self> {
        let within_limit =
            |held: usize| held.checked_add(bytes).filter(|&total| total <= Limit::Memory.get());
        let before = HELD.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within_limit);
        let (before, claim) = (before.map_err(|held| past_limit(bytes, held))?, Self(bytes));
        if before / SMALL != (before + bytes) / SMALL {
            probe(bytes)?;
        }
        Ok(claim)
    }
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        HELD.fetch_sub(self.0, Ordering::Relaxed);
    }
}

/// Fails unless `count` items of `size` bytes fit in memory. Call it before growing a `Vec` or `String`, which abort.
#[inline]
pub fn ensure_memory(count: usize, size: usize) -> Result<()> {
    let bytes = count.saturating_mul(size);
    if bytes < SMALL {
        return Ok(());
    }
    match HELD.load(Ordering::Relaxed) {
        held if held.saturating_add(bytes) > Limit::Memory.get() => Err(past_limit(bytes, held)),
        _ => probe(bytes),
    }
}

/// Pushes onto a list that a loop may grow without bound, and checks the available memory at intervals.
pub fn push_value(values: &mut Vec<Value>, value: Value) -> Result<()> {
    if values.len().is_multiple_of(SMALL / VALUE_OVERHEAD) {
        ensure_memory(values.len(), VALUE_OVERHEAD)?;
    }
    values.push(value);
    Ok(())
}

/// The bytes that one of these strings takes, on average.
pub fn mean_size(strings: &[String]) -> usize {
    const ALLOCATOR_OVERHEAD: usize = 32;
    let total: usize = strings.iter().map(String::len).sum();
    size_of::<String>() + ALLOCATOR_OVERHEAD + total.div_ceil(strings.len().max(1))
}

/// Checks that `bytes` plus the headroom can be allocated, without touching any page.
fn probe(bytes: usize) -> Result<()> {
    let mut room = Vec::<u8>::new();
    let outcome = room.try_reserve_exact(bytes.saturating_add(HEADROOM));
    std::hint::black_box(room);
    outcome.map_err(|_| refused(bytes))
}

#[cold]
pub(crate) fn refused(bytes: usize) -> Error {
    err!(OutOfMemory, "cannot allocate {bytes} bytes: the system will not give more memory")
        .with_hint("use smaller inputs, or raise the limit of the process, which `ulimit -v` shows")
}

#[cold]
fn past_limit(bytes: usize, held: usize) -> Error {
    Limit::Memory.exceeded(format_args!("cannot allocate {bytes} bytes beside the {held} in use"))
}

/// The machine's memory plus swap, or the lowest cgroup limit if that is less. It is known only on Linux.
pub(crate) fn installed() -> usize {
    static INSTALLED: OnceLock<usize> = OnceLock::new();
    *INSTALLED.get_or_init(|| {
        let read = |path: &str| std::fs::read_to_string(path).ok();
        installed_according_to(read).unwrap_or(isize::MAX as usize)
    })
}

fn installed_according_to(read: impl Fn(&str) -> Option<String>) -> Option<usize> {
    let sizes = read("/proc/meminfo")?;
    let kibibytes = |key: &str| sizes.split_once(key)?.1.split_whitespace().next()?.parse::<usize>().ok();
    let mut least = (kibibytes("MemTotal:")? + kibibytes("SwapTotal:").unwrap_or(0)).saturating_mul(1024);
    for line in read("/proc/self/cgroup").unwrap_or_default().lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let groups = std::iter::successors(Some(group), |group| Some(group.rsplit_once('/')?.0));
        let limits = groups.filter_map(|group| read(&format!("{root}{group}/{file}"))?.trim().parse().ok());
        least = limits.fold(least, usize::min);
    }
    Some(least)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_control_group_or_one_around_it_lowers_what_is_installed() {
        let installed = |files: &[(&str, &str)]| {
            let machine = [("/proc/meminfo", "MemTotal:  900 kB\nMemFree: 5 kB\nSwapTotal: 100 kB\n")];
            let all = || files.iter().chain(&machine);
            installed_according_to(|path| all().find(|file| file.0 == path).map(|file| file.1.to_owned()))
        };
        assert_eq!(installed(&[]), Some(1_024_000));
        let unified = [
            ("/proc/self/cgroup", "0::/a/b\n"),
            ("/sys/fs/cgroup/a/b/memory.max", "max\n"),
            ("/sys/fs/cgroup/a/memory.max", "5000\n"),
        ];
        assert_eq!(installed(&unified), Some(5000));
        let older =
            [("/proc/self/cgroup", "4:memory:/a\n"), ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "70")];
        assert_eq!(installed(&older), Some(70));
    }
}
