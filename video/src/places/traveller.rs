//! Following a new trip along stored routes.
//!
//! One frame by itself resembles many places. So a picture's score is the mean cosine along the best path through it,
//! over some stops before the frame and after it, where the path may only go forward along the route.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::Route;
use super::route::{SAME_STOP, blend};
use crate::Direction;

/// A path covers so many of the trip's stops on each side of the frame.
const REACH: usize = 4;
/// What a path pays to advance by 0, 1, 2 or 3 of the route's stops from one of the trip's to the next.
const STEP_COSTS: [f32; 4] = [0.1, 0.0, 0.02, 0.1];
/// A path on one side alone scores this much less. It serves where a trip joins the route, or leaves it.
const ONE_SIDED_COST: f32 = 0.15;
/// A path of fewer stops than this proves too little.
const LEAST_STOPS: usize = 3;
/// The score at which a place is recognised, and that at which it is if it follows on from the last link.
const CUT: f32 = 0.42;
const FOLLOWING_CUT: f32 = 0.28;
/// A link is followed on from for so many frames, and by so many stops for each of them.
const FOLLOWING: (usize, usize) = (3, 4);
/// The frame itself must resemble its picture this much, whatever its neighbours do.
const LEAST_COSINE: f32 = 0.25;
/// Among the pictures of a good path, the frame's own cosine counts this much more.
const OWN_WEIGHT: f32 = 0.3;
/// The trip's mean starts as the route's, which counts for so many stops. It forgets those before the last so many.
const PRIOR_STOPS: usize = 2;
const REMEMBERED_STOPS: usize = 256;

/// A picture of a route, each by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Spot {
    pub route: usize,
    pub picture: usize,
}

/// Takes a trip's frames in order, and says where each was once some later ones have been seen.
pub struct Traveller {
    routes: Arc<[Route]>,
    /// For each route.
    means: Vec<Mean>,
    stops: usize,
    /// The first frame of each of the latest stops, after its number among the stops.
    recent: VecDeque<(usize, Rc<Glance>)>,
    /// The frames that have not been located yet, each after the number of its stop.
    waiting: VecDeque<(usize, Rc<Glance>)>,
    latest: Option<Rc<Glance>>,
    /// The last link, and how many frames have been located since.
    last: Option<(Spot, usize)>,
}

struct Glance {
    layout: Direction,
    /// With each view of each route.
    products: Vec<Vec<f32>>,
}

/// The trip's mean layout so far, and its product with each view of one route.
struct Mean {
    layout: Vec<f32>,
    products: Vec<f32>,
}

impl Traveller {
    /// Starts a trip.
    pub fn new(routes: Arc<[Route]>) -> Self {
        let mean = |route: &Route| {
            let product = |view: &Direction| view.values().zip(&route.mean).map(|(a, b)| a * b).sum();
            Mean { layout: route.mean.clone(), products: route.views.iter().map(product).collect() }
        };
        let (means, (recent, waiting)) = (routes.iter().map(mean).collect(), Default::default());
        Self { routes, means, stops: 0, recent, waiting, latest: None, last: None }
    }

    /// Takes the next frame's layout, or none if it looks the same as the last.
    pub fn pass(&mut self, layout: Option<Direction>) {
        let glance = |layout: Direction| {
            let products = |route: &Route| route.views.iter().map(|view| view.cosine(&layout)).collect();
            Rc::new(Glance { products: self.routes.iter().map(products).collect(), layout })
        };
        let glance = match layout {
            Some(layout) => self.latest.insert(glance(layout)).clone(),
            None => self.latest.clone().expect("the first frame has a layout"),
        };
        if self.recent.back().is_none_or(|(_, last)| last.layout.cosine(&glance.layout) < SAME_STOP) {
            self.stops += 1;
            self.recent.push_back((self.stops, glance.clone()));
            let count = REMEMBERED_STOPS.min(PRIOR_STOPS + self.stops);
            for (mean, products) in self.means.iter_mut().zip(&glance.products) {
                blend(&mut mean.layout, glance.layout.values(), count);
                blend(&mut mean.products, products.iter().copied(), count);
            }
        }
        self.waiting.push_back((self.stops, glance));
    }

    /// Where the earliest frame that has not been located was, if that is at a place of a route.
    pub fn locate(&mut self) -> Option<Spot> {
        let (stop, glance) = self.waiting.pop_front()?;
        self.recent.retain(|(other, _)| other + REACH >= stop);
        self.last.iter_mut().for_each(|(_, frames)| *frames += 1);
        let found = (0..self.routes.len()).filter_map(|route| self.best_on(route, stop, &glance));
        let (_, spot) = found.max_by(|a, b| a.0.total_cmp(&b.0))?;
        self.last = Some((spot, 0));
        Some(spot)
    }

    /// The route's best picture for a frame, after its score, if it is good enough.
    fn best_on(&self, route: usize, stop: usize, glance: &Glance) -> Option<(f32, Spot)> {
        let before = self.recent.iter().filter(|(other, _)| *other < stop);
        let after = self.recent.iter().filter(|(other, _)| (stop + 1..=stop + REACH).contains(other));
        let before = self.path(route, before.map(|(_, glance)| &**glance), false);
        let after = self.path(route, after.rev().map(|(_, glance)| &**glance), true);

        let (own, stop_of) = (self.cosines(route, glance), &self.routes[route].stop_of);
        let score = |picture: usize| {
            let over = |sides: &[&(Vec<f32>, usize)]| {
                let sum: f32 = sides.iter().map(|(sums, _)| sums[stop_of[picture]]).sum();
                let stops: usize = sides.iter().map(|(_, stops)| stops).sum();
                if stops < LEAST_STOPS { f32::MIN } else { (own[picture] + sum) / (stops + 1) as f32 }
            };
            over(&[&before, &after]).max(over(&[&before]).max(over(&[&after])) - ONE_SIDED_COST)
        };
        let ranks = (0..own.len()).map(|picture| (score(picture) + OWN_WEIGHT * own[picture], picture));
        let (_, picture) = ranks.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let follows = self.last.is_some_and(|(last, frames)| {
            let (from, to) = (stop_of.get(last.picture).copied().unwrap_or(0), stop_of[picture]);
            last.route == route
                && frames <= FOLLOWING.0
                && (from..=from + FOLLOWING.1 * frames + 1).contains(&(to + 1))
        });
        let is_good =
            own[picture] >= LEAST_COSINE && score(picture) >= if follows { FOLLOWING_CUT } else { CUT };
        is_good.then(|| (score(picture), Spot { route, picture }))
    }

    /// For each stop of a route, the best sum of a path that leads to it through these of the trip's; and their number.
    fn path<'a>(
        &self,
        route: usize,
        stops: impl Iterator<Item = &'a Glance>,
        is_backward: bool,
    ) -> (Vec<f32>, usize) {
        let (count, stop_of) = (self.routes[route].stops(), &self.routes[route].stop_of);
        stops.fold((vec![0.0; count], 0), |(sums, length), glance| {
            let mut best = vec![f32::MIN; count];
            for (cosine, &stop) in self.cosines(route, glance).into_iter().zip(stop_of) {
                best[stop] = best[stop].max(cosine + sums[stop]);
            }
            let arrive = |stop: usize| {
                let from = |(step, cost): (usize, &f32)| {
                    let from = if is_backward { stop + step } else { stop.checked_sub(step)? };
                    Some(best.get(from)? - cost)
                };
                STEP_COSTS.iter().enumerate().filter_map(from).fold(f32::MIN, f32::max)
            };
            ((0..count).map(arrive).collect(), length + 1)
        })
    }

    /// Those between a frame and each view of a route, each without its own trip's mean.
    fn cosines(&self, route: usize, glance: &Glance) -> Vec<f32> {
        let mean = &self.means[route];
        let length =
            glance.layout.values().zip(&mean.layout).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt();
        glance.products[route]
            .iter()
            .zip(&mean.products)
            .map(|(own, mean)| (own - mean) / length.max(1e-3))
            .collect()
    }
}
