use super::*;
use crate::testing::indexes;

fn check<T: Pod + PartialEq>(shape: [usize; 3], start: usize, strides: [isize; 3]) {
    let bytes: Vec<u64> = (0..100_000u64).map(|at| at.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 3).collect();
    let source: &[T] = cast_slice(&bytes);
    // The target is whole, or the middle of a wider array.
    for margin in [0, 3] {
        let wider = [shape[0], shape[1], shape[2] + 2 * margin];
        let element = |at: &Vec<usize>| match at[2].checked_sub(margin).filter(|&last| last < shape[2]) {
            Some(last) => {
                let offsets = [at[0], at[1], last].into_iter().zip(strides).map(|(at, by)| at as isize * by);
                source[start.wrapping_add_signed(offsets.sum())]
            }
            None => T::zeroed(),
        };
        let expected: Vec<T> = indexes(&wider).iter().map(element).collect();
        for cpu in Cpu::all_variants() {
            let mut target = vec![T::zeroed(); expected.len()];
            let region = Region::new(&shape, [start, margin], [&strides, &strided::contiguous(&wider)]);
            region.copy(cpu, source, &mut target).unwrap();
            assert!(target == expected, "{:?}", (size_of::<T>(), shape, strides, margin, cpu));
        }
    }
}

#[test]
fn copies_match_indexing() {
    let transposes =
        [[3, 37, 301], [5, 3, 999], [7, 1001, 3], [2, 9, 2], [2, 2, 9], [4, 50, 4], [4, 4, 50], [9, 5, 6]]
            .map(|[count, rows, columns]| {
                ([count, rows, columns], 0, [(rows * columns) as isize, 1, rows as isize])
            });
    let runs = [1, 2, 3, 6, 11, 29, 40, 100, 200].map(|len| ([9, 11, len], 1, [210, 2100, 1]));
    let others = [
        ([20, 33, 70], 0, [1, 20, 660]),
        ([5, 1, 10], 19, [660, 7, -2]),
        ([3, 5, 40], 39, [660, 50, -1]),
        ([3, 5, 40], 0, [660, 90, 2]),
        ([4, 300, 3], 3, [0, 1, 0]),
        ([4, 5, 19], 3, [0, 1, 0]),
        ([1, 1, 70_000], 5, [0, 0, 1]),
        ([2, 0, 4], 0, [1, 1, 1]),
    ];
    for (shape, start, strides) in transposes.into_iter().chain(runs).chain(others) {
        check::<u8>(shape, start, strides);
        check::<u16>(shape, start, strides);
        check::<u32>(shape, start, strides);
        check::<u64>(shape, start, strides);
    }
}
