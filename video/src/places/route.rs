//! A stored trip, as a row of stops.

use crate::Direction;

/// A picture starts a new stop once its cosine to the last stop's first is below this. Stops are then about as far
/// apart on one trip as on another, whatever their speeds and frame rates.
pub(super) const SAME_STOP: f32 = 0.93;

/// The layouts of a trip's pictures, in order.
pub struct Route {
    /// Each without the trip's mean, which is mostly its light and its camera.
    pub(super) views: Vec<Direction>,
    /// The stop that each belongs to.
    pub(super) stop_of: Vec<usize>,
    /// The mean of the stops' layouts, in which a wait counts for no more than a passing glance.
    pub(super) mean: Vec<f32>,
}

impl Route {
    /// There is none without pictures.
    pub fn new(layouts: Vec<Direction>) -> Option<Self> {
        let mut last_stop = layouts.first()?;
        let (mut mean, mut stops) = (Vec::from_iter(last_stop.values()), 1);
        let mut stop_of = Vec::new();
        for layout in &layouts {
            if layout.cosine(last_stop) < SAME_STOP {
                (last_stop, stops) = (layout, stops + 1);
                blend(&mut mean, layout.values(), stops);
            }
            stop_of.push(stops - 1);
        }
        let centred =
            |layout: Direction| Direction::of(layout.values().zip(&mean).map(|(a, b)| a - b).collect());
        Some(Self { views: layouts.into_iter().map(centred).collect(), stop_of, mean })
    }

    pub(super) fn stops(&self) -> usize {
        self.stop_of.last().map_or(0, |last| last + 1)
    }
}

/// Makes a mean that of `count` vectors, of which these values are the last.
pub(super) fn blend(mean: &mut [f32], values: impl Iterator<Item = f32>, count: usize) {
    mean.iter_mut().zip(values).for_each(|(mean, value)| *mean += (value - *mean) / count as f32);
}
