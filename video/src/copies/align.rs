//! Laying one picture over another: a search among windows, and then the steps of Lucas and Kanade.

use super::plane::{Plane, correlation};

/// Windows are compared by the means of so many cells across, and as many down.
const CELLS: usize = 8;
/// Each size of window is this share of the last, and the windows of one size are this share of the picture apart.
const SHRINK: f32 = 0.93;
const STRIDE: f32 = 0.05;
const LEAST_AREA: f32 = 0.24;
const STEPS: usize = 8;
/// A step is cut to this share, since the even contrast makes it overshoot.
const DAMPING: f32 = 0.7;
/// A step of less than this share of a pixel is the last.
const SETTLED: f32 = 0.03;
/// The share of a picture to which a true copy's warp is found.
const EXACT: f32 = 0.006;

/// An affine map from shares of the part's width and height to shares of the whole's. Each row gives one.
#[derive(Clone, Copy)]
pub(super) struct Warp([[f32; 3]; 2]);

impl Warp {
    fn window([left, top]: [f32; 2], [width, height]: [f32; 2]) -> Self {
        Self([[width, 0.0, left], [0.0, height, top]])
    }

    pub fn apply(&self, x: f32, y: f32) -> [f32; 2] {
        self.0.map(|[a, b, c]| a * x + b * y + c)
    }

    /// Whether an editor would make it: an upright window within the picture, or a turn about the middle. A second
    /// photograph from the same spot is a little off in both ways.
    pub fn is_edit(&self) -> bool {
        let corners = [self.apply(0.0, 0.0), self.apply(1.0, 1.0)];
        let is_within =
            corners.as_flattened().iter().all(|share| (-2.0 * EXACT..=1.0 + 2.0 * EXACT).contains(share));
        (self.is_upright() && is_within)
            || self.apply(0.5, 0.5).iter().all(|share| (share - 0.5).abs() <= EXACT)
    }

    pub fn is_upright(&self) -> bool {
        let [[width, across, _], [down, height, _]] = self.0;
        across.abs() <= EXACT * width && down.abs() <= EXACT * height
    }

    /// This one after a small change to the part's own coordinates.
    fn nudged(&self, [xx, xy, x, yx, yy, y]: [f32; 6]) -> Self {
        Self(self.0.map(|[a, b, c]| [a + a * xx + b * yx, b + a * xy + b * yy, c + a * x + b * y]))
    }
}

/// The window of `whole` that is most like `part`, after their correlation. `ratio` is the part's proportion over the whole's.
pub(super) fn window_of(whole: &Plane, part: &Plane, ratio: f32) -> (f32, Warp) {
    let (wanted, sums) = (edges(&part.shrunk(CELLS).values), Sums::of(whole));
    let sizes = std::iter::successors(Some([ratio.min(1.0), ratio.recip().min(1.0)]), |size| {
        Some(size.map(|side| side * SHRINK))
    });
    let starts = |side: f32| {
        let steps = ((1.0 - side) / STRIDE).ceil();
        (0..=steps as usize).map(move |step| (1.0 - side) * step as f32 / steps.max(1.0))
    };
    let windows = sizes.take_while(|[width, height]| width * height >= LEAST_AREA).flat_map(|size| {
        starts(size[0]).flat_map(move |left| starts(size[1]).map(move |top| Warp::window([left, top], size)))
    });
    let judged = |warp: Warp| (correlation(&wanted, &edges(&sums.cells(&warp))), warp);
    // The whole picture may also have been stretched.
    let stretched = judged(Warp::window([0.0; 2], [1.0; 2]));
    windows.map(judged).fold(stretched, |best, next| if next.0 > best.0 { next } else { best })
}

/// The differences between neighbouring cells.
fn edges(cells: &[f32]) -> Vec<f32> {
    let across = cells.chunks(CELLS).flat_map(|row| row.windows(2).map(|pair| pair[1] - pair[0]));
    across.chain(cells.iter().zip(&cells[CELLS..]).map(|(above, below)| below - above)).collect()
}

/// For each corner of a pixel, the sum of all that is above and to the left of it.
struct Sums(Plane);

impl Sums {
    fn of(plane: &Plane) -> Self {
        let side = plane.side + 1;
        let mut sums = vec![0.0; side * side];
        for (y, row) in plane.values.chunks(plane.side).enumerate() {
            let mut in_row = 0.0;
            for (x, value) in row.iter().enumerate() {
                in_row += value;
                sums[(y + 1) * side + x + 1] = sums[y * side + x + 1] + in_row;
            }
        }
        Self(Plane::new(side, sums))
    }

    /// The mean of each cell of a window.
    fn cells(&self, window: &Warp) -> [f32; CELLS * CELLS] {
        let lines: [[usize; 2]; CELLS + 1] = std::array::from_fn(|line| {
            let share = line as f32 / CELLS as f32;
            window.apply(share, share).map(|share| (share * (self.0.side - 1) as f32 + 0.5) as usize)
        });
        std::array::from_fn(|cell| {
            let (left, right) = (lines[cell % CELLS][0], lines[cell % CELLS + 1][0]);
            let (top, bottom) = (lines[cell / CELLS][1], lines[cell / CELLS + 1][1]);
            let sum = self.0.at(right, bottom) - self.0.at(left, bottom) - self.0.at(right, top)
                + self.0.at(left, top);
            sum / ((right - left) * (bottom - top)).max(1) as f32
        })
    }
}

/// Improves a warp at one size. Returns it with the correlation of the two pictures' detail.
pub(super) fn refine(whole: &Plane, part: &Plane, mut warp: Warp, side: usize) -> (Warp, f32) {
    let (whole, wanted) = (whole.shrunk(4 * side), part.shrunk(side).detail());
    // How each pixel changes with each of the warp's numbers.
    let slope = |place: usize| {
        let (x, y) = (place % side, place / side);
        let across = (wanted.at(x + 1, y) - wanted.at(x.saturating_sub(1), y)) / 2.0;
        let down = (wanted.at(x, y + 1) - wanted.at(x, y.saturating_sub(1))) / 2.0;
        let [x, y, one] = [x as f32 + 0.5, y as f32 + 0.5, side as f32];
        [across * x, across * y, across * one, down * x, down * y, down * one]
    };
    let slopes = Vec::from_iter((0..side * side).map(slope));
    let normal =
        std::array::from_fn(|a| std::array::from_fn(|b| slopes.iter().map(|it| it[a] * it[b]).sum()));

    let mut seen = whole.through(&warp, side).detail();
    for _ in 0..STEPS {
        let errors = || wanted.values.iter().zip(&seen.values).map(|(wanted, seen)| wanted - seen);
        let pull =
            std::array::from_fn(|a| slopes.iter().zip(errors()).map(|(it, error)| it[a] * error).sum());
        let step = solve(normal, pull).map(|change| change * DAMPING);
        if step.iter().all(|change| change.abs() * (side as f32) < SETTLED)
            || !step.iter().all(|it| it.is_finite())
        {
            break;
        }
        warp = warp.nudged(step);
        seen = whole.through(&warp, side).detail();
    }
    (warp, correlation(&wanted.values, &seen.values))
}

/// Solves six equations whose matrix is symmetric and positive, by elimination.
fn solve(mut matrix: [[f32; 6]; 6], mut values: [f32; 6]) -> [f32; 6] {
    for pivot in 0..6 {
        let (row, value) = (matrix[pivot], values[pivot]);
        for other in (0..6).filter(|&other| other != pivot) {
            let factor = matrix[other][pivot] / row[pivot];
            matrix[other].iter_mut().zip(row).for_each(|(entry, own)| *entry -= factor * own);
            values[other] -= factor * value;
        }
    }
    std::array::from_fn(|row| values[row] / matrix[row][row])
}
