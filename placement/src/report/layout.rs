//! Arranging a graph in rows, from the sources down.

const GAP: f64 = 28.0;
/// The width that a flow takes in a row that it passes through.
const LANE: f64 = 20.0;
const SWEEPS: usize = 8;

/// A row's number, and the middle of a box or a lane in it.
pub(super) type Point = (usize, f64);

pub(super) struct Layout {
    pub tasks: Vec<Point>,
    /// For each flow, a point in every row from its start to its end.
    pub flows: Vec<Vec<Point>>,
    pub rows: usize,
    pub width: f64,
}

/// `flows` are in the order of the tasks that they lead to, and each task comes after its inputs.
pub(super) fn arrange(task_widths: &[f64], flows: &[(usize, usize)]) -> Layout {
    let (mut depths, mut widths) = (vec![0; task_widths.len()], task_widths.to_vec());
    flows.iter().for_each(|&(from, to)| depths[to] = depths[to].max(depths[from] + 1));
    let mut chains = Vec::new();
    for &(from, to) in flows {
        let first_lane = depths.len();
        depths.extend(depths[from] + 1..depths[to]);
        widths.resize(depths.len(), LANE);
        chains.push([from].into_iter().chain(first_lane..depths.len()).chain([to]).collect::<Vec<_>>());
    }
    let mut neighbours = [vec![Vec::new(); depths.len()], vec![Vec::new(); depths.len()]];
    for pair in chains.iter().flat_map(|chain| chain.windows(2)) {
        neighbours[0][pair[1]].push(pair[0]);
        neighbours[1][pair[0]].push(pair[1]);
    }
    let mut rows = vec![Vec::new(); depths.iter().max().map_or(0, |deepest| deepest + 1)];
    depths.iter().enumerate().for_each(|(node, &depth)| rows[depth].push(node));

    // Each row in turn moves toward the mean of its neighbours above, or on the way back, below.
    let mut middles = vec![0.0; depths.len()];
    for sweep in 0..=SWEEPS {
        for index in 0..rows.len() {
            let index = if sweep % 2 == 0 { index } else { rows.len() - 1 - index };
            let wanted = |node: usize| match &neighbours[sweep % 2][node][..] {
                [] => middles[node],
                others => others.iter().map(|&other| middles[other]).sum::<f64>() / others.len() as f64,
            };
            rows[index].sort_by(|&a, &b| wanted(a).total_cmp(&wanted(b)));
            let places = spread(rows[index].iter().map(|&node| (wanted(node), widths[node])));
            rows[index].iter().zip(places).for_each(|(&node, middle)| middles[node] = middle);
        }
    }
    let sides =
        |sign: f64| middles.iter().zip(&widths).map(move |(middle, width)| middle + sign * width / 2.0);
    let (left, right) = (sides(-1.0).fold(f64::MAX, f64::min), sides(1.0).fold(f64::MIN, f64::max));
    let point = |node: usize| (depths[node], middles[node] - left);
    Layout {
        tasks: (0..task_widths.len()).map(point).collect(),
        flows: chains.into_iter().map(|chain| chain.into_iter().map(point).collect()).collect(),
        rows: rows.len(),
        width: right - left,
    }
}

/// Places boxes, given in order as the middle that each wants and its width, so that none overlap.
fn spread(boxes: impl Iterator<Item = (f64, f64)>) -> Vec<f64> {
    let (mut middles, mut free, mut pushed) = (Vec::new(), f64::MIN, 0.0);
    for (wanted, width) in boxes {
        let middle = wanted.max(free + width / 2.0);
        (free, pushed) = (middle + width / 2.0 + GAP, pushed + middle - wanted);
        middles.push(middle);
    }
    middles.iter().map(|middle| middle - pushed / middles.len() as f64).collect()
}
