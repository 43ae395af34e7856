//! The stages of Winograd convolution: the transforms of inputs and weights, the GEMMs, and the output transform.
//!
//! `ROWS` is the number of points along the second axis: six if it is transformed, and otherwise one.

use std::convert::identity;

use sardonyx_tensor::Result;
use smallvec::SmallVec;

use super::tiling::Part;
use super::{Group, LARGE_BLOCK, POINTS, Place, TILE, plane, transforms};
use crate::gemm::microkernel::{Arithmetic, KBlock, MR, StoreMode};
use crate::gemm::{Epilogue, EpilogueRegisters};
use crate::simd::{MAX_LANES, Vector, unrolled, with_vector};
use crate::{Cpu, Scratch};

/// The operands that the tasks of one block of tiles share.
pub struct Block<'a> {
    pub places: &'a [Place],
    /// The transformed inputs, laid out `[chunk, point, tile, term]`.
    pub inputs: &'a [f32],
    /// The transformed weights if they are shared, laid out `[panel, chunk, point, term, column]`.
    pub weights: Option<&'a [f32]>,
}

impl Group<'_> {
    /// The input transform: writes a tile at position `index` of a block of `count` tiles.
    ///
    /// # Safety
    /// The input must contain the tile's image, and `target` must have room for the block.
    #[inline(always)]
    pub(super) unsafe fn transform_tile<V: Vector, const ROWS: usize>(
        &self,
        place: &Place,
        index: usize,
        count: usize,
        target: *mut f32,
    ) {
        let (tilings, pixel_len, plane) =
            (&self.winograd.tilings, self.winograd.job.channels[0] as isize, plane(count * self.capacity));
        let [row_step, column_step] =
            [1, 2].map(|axis| tilings[axis].input_step() * tilings[axis].strides[0] as isize * pixel_len);
        for (chunk, own) in self.chunks.iter().enumerate() {
            let target = target.wrapping_add(chunk * ROWS * POINTS * plane + index * self.capacity);
            for Part { pieces, channels, offsets } in &own.parts {
                let (mut corner, mut readable) = (place.pixels[0] as isize, [0; 3]);
                unrolled!(axis < 3 => {
                    let first = place.origins[axis] + pieces[axis].origin;
                    corner = corner.wrapping_add(first.wrapping_mul(tilings[axis].strides[0] as isize));
                    readable[axis] = tilings[axis].readable(&pieces[axis], first, place.counts[axis]);
                });
                let (rows, columns) = (readable[1] * readable[0], readable[2]);
                let corner = self
                    .input
                    .as_ptr()
                    .wrapping_offset(corner.wrapping_mul(pixel_len))
                    .wrapping_add(channels.start);
                let (live_rows, live_columns) = (pieces[1].points(), pieces[2].points());
                for channel in (0..channels.len()).step_by(V::LANES) {
                    let (lanes, mut halfway) = (channels.len() - channel, [[V::zero(); POINTS]; ROWS]);
                    // SAFETY: only pixels inside the image are read, and the caller promises the rest.
                    unsafe {
                        for row in 0..ROWS {
                            let (mut line, from) = (
                                [V::zero(); POINTS],
                                corner.wrapping_offset(row as isize * row_step).wrapping_add(channel),
                            );
                            if rows >> row & 1 == 1 && columns == 0b11_1111 && lanes >= V::LANES {
                                unrolled!(column < POINTS => line[column] = V::read(from.offset(column as isize * column_step)));
                            } else if rows >> row & 1 == 1 {
                                unrolled!(column < POINTS => if columns >> column & 1 == 1 {
                                    line[column] = V::read_up_to(from.wrapping_offset(column as isize * column_step), lanes);
                                });
                            }
                            halfway[row] = transforms::input_transform(line);
                        }
                        let store = identity(
                            #[inline(always)]
                            |point: usize, value: V| {
                                value.write(target.add(
                                    point * plane + usize::from(*offsets.get_unchecked(point)) + channel,
                                ));
                            },
                        );
                        if ROWS == 1 {
                            unrolled!(column < POINTS => if live_columns.contains(&column) {
                                store(column, halfway[0][column]);
                            });
                            continue;
                        }
                        for column in live_columns.clone() {
                            let mut line = [V::zero(); POINTS];
                            unrolled!(row < ROWS => line[row] = *halfway[row].get_unchecked(column));
                            line = transforms::input_transform(line);
                            unrolled!(row < POINTS => if (1..POINTS - 1).contains(&row) || live_rows.contains(&row) {
                                store(row * POINTS + column, line[row]);
                            });
                        }
                    }
                }
            }
        }
    }

    pub(super) fn transform_all_weights<const ROWS: usize>(&self, cpu: Cpu) -> Result<Scratch<f32>> {
        let (isa, chunks) = (self.weights.isa, self.chunks.len());
        let line_len = POINTS * plane(self.capacity * isa.tile_width());
        let mut all =
            Scratch::new(self.weights.columns.div_ceil(isa.tile_width()) * chunks * ROWS * line_len)?;
        cpu.threads.for_rows(&mut all, line_len, line_len, |lines, target| {
            for (line, target) in lines.zip(target.chunks_exact_mut(line_len)) {
                self.transform_weights::<ROWS>(
                    line / ROWS / chunks,
                    line / ROWS % chunks,
                    line % ROWS,
                    target,
                );
            }
            Ok(())
        })?;
        Ok(all)
    }

    /// Where a part's taps begin in a panel `width` wide, by row and column.
    #[inline(always)]
    fn tap_starts(&self, part: &Part, width: usize) -> [[Option<usize>; 3]; 3] {
        let (channels, tilings) = (self.weights.depth / self.winograd.job.taps(), &self.winograd.tilings);
        let [outer, down, across] =
            [0, 1, 2].map(|axis| part.pieces[axis].taps.map(|tap| Some(tap? * tilings[axis].strides[2])));
        down.map(|row| {
            across.map(|column| Some(((outer[0]? + row? + column?) * channels + part.channels.start) * width))
        })
    }

    /// The weight transform: writes the six matrices of one `row` of points.
    fn transform_weights<const ROWS: usize>(
        &self,
        panel: usize,
        chunk: usize,
        row: usize,
        target: &mut [f32],
    ) {
        /// Stands for a tap that a piece lacks. It is as long as a chunk of a panel.
        static ZEROS: [f32; 8192] = [0.0; 8192];
        let (plane, target) = (target.len() / POINTS, target.as_mut_ptr());
        with_vector!(self.weights.isa, V => {
            let (source, width) = self.weights.column::<V>(panel * V::TILE_VECTORS * V::LANES);
            for part in self.chunks[chunk].parts.iter().filter(|part| part.pieces[1].points().contains(&row)) {
                let (len, live) = (part.channels.len() * width, part.pieces[2].points());
                let tap = |start: Option<usize>| start.map_or(&ZEROS[..], |start| &source[start..])[..len].as_ptr();
                let taps = self.tap_starts(part, width).map(|line| line.map(tap));
                let targets: [_; POINTS] = std::array::from_fn(|column| {
                    let start = usize::from(part.offsets[row * POINTS + column]) * width;
                    assert!(start + len <= plane || !live.contains(&column));
                    target.wrapping_add(column * plane + start)
                });
                unrolled!(own < ROWS => if own == row {
                    for at in (0..len).step_by(V::LANES) {
                        let mut line = [V::zero(); 3];
                        // SAFETY: the lengths of the taps and of the targets were checked above.
                        unsafe {
                            unrolled!(column < 3 => {
                                let mut down = [V::zero(); 3];
                                unrolled!(tap < 3 => down[tap] = V::read(taps[tap][column].add(at)));
                                line[column] = transforms::weight_transform(down)[own];
                            });
                            let line = transforms::weight_transform(line);
                            unrolled!(column < POINTS => if (1..POINTS - 1).contains(&column) || live.contains(&column) {
                                line[column].write(targets[column].add(at));
                            });
                        }
                    }
                });
            }
        });
    }

    /// Runs one GEMM for each point, into `sums`, which is laid out `[point, tile, column]`.
    #[inline(always)]
    pub(super) fn multiply<V: Vector, const ROWS: usize>(
        &self,
        block: &Block,
        panel: usize,
        room: &mut [f32],
        sums: &mut [f32],
    ) {
        let (count, stride, points) = (block.places.len(), V::TILE_VECTORS * V::LANES, ROWS * POINTS);
        let (source, width) = self.weights.column::<V>(panel * stride);
        let starts: SmallVec<[_; TILE * LARGE_BLOCK]> =
            (0..count).map(|tile| [(tile * self.capacity) as isize, (tile * stride) as isize]).collect();
        let [input_plane, weight_plane, sum_plane] =
            [count * self.capacity, self.capacity * stride, count * stride].map(plane);
        let (tiles, mut later) = (count.div_ceil(MR), SmallVec::<[usize; 36]>::new());
        for (chunk, inputs) in block.inputs.chunks_exact(points * input_plane).enumerate() {
            // The weights that are transformed next are prefetched meanwhile, a share at each point.
            let (next, skipped) = self
                .chunks
                .get(chunk + 1)
                .map_or((&self.chunks[0], self.weights.depth * width), |next| (next, 0));
            if block.weights.is_none() {
                later.clear();
                later.extend(
                    next.parts
                        .iter()
                        .flat_map(|part| self.tap_starts(part, width).into_iter().flatten().flatten()),
                );
            }
            let tap_len = next.parts[0].channels.len() * width;
            for row in 0..ROWS {
                let weights = match block.weights {
                    Some(all) => {
                        &all[((panel * self.chunks.len() + chunk) * ROWS + row) * room.len()..][..room.len()]
                    }
                    None => {
                        self.transform_weights::<ROWS>(panel, chunk, row, room);
                        &*room
                    }
                };
                for (column, weights) in weights.chunks_exact(weight_plane).enumerate() {
                    let point = row * POINTS + column;
                    if chunk + 1 == self.chunks.len() && (ROWS == 1 || self.epilogue.residual.is_some()) {
                        self.prefetch_outputs::<V>(
                            &block.places[point * count / points..(point + 1) * count / points],
                            panel * stride,
                        );
                    }
                    let depth = usize::from(self.chunks[chunk].depths[point]);
                    if depth == 0 && chunk > 0 {
                        continue;
                    }
                    let (upcoming, len) = match (block.weights, point * later.len()) {
                        (Some(_), _) => (weights.as_ptr().wrapping_add(weight_plane), width),
                        (None, done) => {
                            let first = skipped + later[done / points] + done % points * tap_len / points;
                            (
                                source.as_ptr().wrapping_add(first),
                                (later.len() * tap_len).div_ceil(points * depth.max(1)),
                            )
                        }
                    };
                    let pass = KBlock {
                        isa: self.weights.isa,
                        left: inputs[point * input_plane..][..input_plane].as_ptr(),
                        runs: &[0],
                        run_len: depth,
                        right: weights.as_ptr(),
                        output: sums[point * sum_plane..][..sum_plane].as_mut_ptr(),
                        columns: width,
                        accumulates: chunk > 0,
                        store_mode: StoreMode::Raw,
                        epilogue: Epilogue::default(),
                        prefetches_output: false,
                        prefetch_step: len.div_ceil(tiles),
                    };
                    let arithmetic =
                        if width == V::LANES { Arithmetic::Interleaved } else { Arithmetic::Float };
                    // SAFETY: the A, B and C matrices each hold all their rows, and only this task uses the sums.
                    unsafe { pass.run::<V>(arithmetic, &starts, upcoming) };
                }
            }
        }
    }

    /// Prefetches what [`finish`](Self::finish) will read and write of these tiles, in the panel at column `first`.
    #[inline(always)]
    fn prefetch_outputs<V: Vector>(&self, places: &[Place], first: usize) {
        let ([row_step, column_step], pitch) = (self.winograd.output_steps(), self.winograd.job.pitch);
        for start in
            [self.output.as_ptr().cast_const()].into_iter().chain(self.epilogue.residual.map(<[f32]>::as_ptr))
        {
            for place in places {
                for row in 0..place.counts[1] {
                    unrolled!(column < TILE => {
                        let pixel = (place.pixels[1] + row * row_step).wrapping_add(column.wrapping_mul(column_step));
                        for at in (first..first + V::TILE_VECTORS * V::LANES).step_by(MAX_LANES) {
                            V::prefetch(start.wrapping_add(pixel.wrapping_mul(pitch)).wrapping_add(at));
                        }
                    });
                }
            }
        }
    }

    /// The output transform and epilogue of the panel at column `first`. Returns whether all outputs were finite.
    ///
    /// # Safety
    /// The output and the residual must have these tiles' pixels, and no other thread may use these columns of them.
    #[inline(always)]
    pub(super) unsafe fn finish<V: Vector, const ROWS: usize>(
        &self,
        places: &[Place],
        first: usize,
        sums: &[f32],
    ) -> bool {
        let (columns, stride, pixel_len) =
            (self.weights.columns, V::TILE_VECTORS * V::LANES, self.winograd.job.pitch);
        let (own, plane) = (first..columns.min(first + stride), sums.len() / (ROWS * POINTS));
        let ([row_step, column_step], mut poison) = (self.winograd.output_steps(), V::zero());
        for (index, place) in places.iter().enumerate() {
            let [_, height, width] = place.counts;
            let offset = |row: usize, column: usize| {
                (place.pixels[1] + row * row_step + column * column_step) * pixel_len
            };
            // SAFETY: the sums have these tiles and whole vectors, and the caller promises the rest.
            unsafe {
                for at in own.clone().step_by(V::LANES) {
                    let finish =
                        EpilogueRegisters::<V>::new(&self.epilogue, self.output.as_ptr(), at, columns);
                    let (from, mut halfway) =
                        (sums.as_ptr().add(index * stride + at - first), [[V::zero(); TILE]; POINTS]);
                    for (column, halfway) in halfway.iter_mut().enumerate() {
                        let mut line = [V::zero(); POINTS];
                        unrolled!(row < ROWS => line[row] = V::read(from.add((row * POINTS + column) * plane)));
                        *halfway =
                            if ROWS == 1 { [line[0]; TILE] } else { transforms::output_transform(line) };
                    }
                    for row in 0..if ROWS == 1 { 1 } else { height.min(TILE) } {
                        let mut line = [V::zero(); POINTS];
                        unrolled!(column < POINTS => line[column] = halfway[column][row]);
                        let line = transforms::output_transform(line);
                        unrolled!(column < TILE => if column < width {
                            poison = line[column].mul_add(V::zero(), poison);
                            finish.write(line[column], offset(row, column));
                        });
                    }
                }
                if let Some(activation) = self.epilogue.late_activation() {
                    let mut pixels = [(std::ptr::null(), std::ptr::null_mut()); TILE * TILE];
                    for row in 0..height {
                        for column in 0..width {
                            let pixel = self.output.as_ptr().add(offset(row, column) + first);
                            pixels[row * width + column] = (pixel.cast_const(), pixel);
                        }
                    }
                    activation.map_rows(self.weights.isa, &pixels[..height * width], own.len());
                }
            }
        }
        poison.sum() == 0.0
    }
}
