//! What the trellis takes each jump between levels to cost, as learned from the paths that it has chosen.
//!
//! Paths that reuse a few jumps and resting levels make those cheaper still.

use multiversion::multiversion;

/// Costs are in this fraction of a bit.
pub(super) const PER_BIT: f32 = 8.0;
/// A row has a column for each jump from −15 to 16. Greater jumps count as those.
const JUMPS: usize = 32;
const HOLD: i32 = 15;
/// Rows by the motion, then rows by the level and the pull of those before it.
const MOTION_ROWS: usize = 256;
const ROWS: usize = 2 * MOTION_ROWS;

/// What is remembered of a path. The low byte is the number of values held since its last jump, up to 15, and the next is that jump,
/// as one of 8 classes. The rest is how far the mean of about its last 8 levels is above the last one, in 64ths.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Motion(i32);

impl Motion {
    pub const AT_REST: Self = Self(4 << 8 | 15);

    #[inline(always)]
    pub fn after(self, jump: i32) -> Self {
        let held = (self.0 & 0xFFFF) + i32::from(self.0 & 0xFF != 15);
        let jumped = (jump.clamp(-4, 4) + 4 - i32::from(jump > 0)) << 8;
        let pull = (self.0 >> 16) - 64 * jump.clamp(-12, 12);
        Self((pull - (pull >> 3)) << 16 | if jump == 0 { held } else { jumped })
    }

    /// The two places of the cost of a jump from this level, which must be from −15 to 16. Those of greater jumps follow.
    #[inline(always)]
    pub fn places(self, level: i32, jump: i32) -> [i32; 2] {
        let (held, last) = (self.0 & 0xFF, self.0 >> 8 & 7);
        let by_motion = 32 * last + 2 * held + i32::from(level == 0);
        let by_level = 8 * (level & 31) + 4 + (((self.0 >> 16) + 32) >> 6).clamp(-4, 3);
        [by_motion, MOTION_ROWS as i32 + by_level].map(|row| row * JUMPS as i32 + HOLD + jump)
    }
}

pub(super) struct Costs {
    counts: Vec<[f32; JUMPS]>,
    /// Each is below 128, so two rows can be added as words. The end is padded for reading eight at once.
    costs: Box<[u8; ROWS * JUMPS + 8]>,
}

impl Costs {
    pub fn new() -> Self {
        let mut costs = Self { counts: vec![[0.0; JUMPS]; ROWS], costs: Box::new([0; _]) };
        costs.price(1.0);
        costs
    }

    /// The sums of the costs at these two places and the seven after each, a byte for each sum.
    #[inline(always)]
    pub fn eight(&self, places: [i32; 2]) -> u64 {
        let eight = |place: i32| {
            let bytes = self.costs[place as usize % (ROWS * JUMPS)..].first_chunk();
            u64::from_le_bytes(*bytes.expect("the end is padded"))
        };
        eight(places[0]) + eight(places[1])
    }

    #[inline(always)]
    pub fn count(&mut self, places: &[i32]) {
        let counts = &mut self.counts.as_flattened_mut()[..ROWS * JUMPS];
        places.iter().for_each(|&place| counts[place as usize % (ROWS * JUMPS)] += 1.0);
    }

    /// Turns the counts into costs, and multiplies them by `fade`.
    pub fn price(&mut self, fade: f32) {
        price(&mut self.counts, self.costs.as_chunks_mut().0, fade);
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn price(counts: &mut [[f32; JUMPS]], costs: &mut [[u8; JUMPS]], fade: f32) {
    /// How many values of its own a row needs before they outweigh what all rows have seen.
    const PRIOR: f32 = 60.0;
    let mut prior: [f32; JUMPS] =
        std::array::from_fn(|jump| 1.0 / (1.0 + jump.abs_diff(HOLD as usize) as f32));
    prior[HOLD as usize] = 5.0;
    for counts in &counts[..MOTION_ROWS] {
        prior.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
    }
    let scale = PRIOR / prior.iter().sum::<f32>();
    let unseen = prior.map(|weight| cost(PRIOR / (scale * weight)));
    for (counts, costs) in counts.iter_mut().zip(costs) {
        let eights = counts.as_chunks::<8>().0;
        let total: f32 = (0..8).map(|place| eights.iter().map(|eight| eight[place]).sum::<f32>()).sum();
        if total < 0.1 {
            (*counts, *costs) = ([0.0; JUMPS], unseen);
            continue;
        }
        for jump in 0..JUMPS {
            costs[jump] = cost((total + PRIOR) / (counts[jump] + scale * prior[jump]));
            // The last term keeps a count from becoming subnormal, which is slow.
            counts[jump] = counts[jump] * fade + 1e-9;
        }
    }
}

/// The cost of something that happens once in so many times, to within a hundredth of a bit before it is rounded.
#[inline(always)]
fn cost(times: f32) -> u8 {
    /// Adding 2^23 rounds a number to a whole one, and leaves that in the low bits.
    const SHIFT: f32 = 8_388_608.0;
    let bits = times.to_bits();
    let fraction = f32::from_bits(bits & 0x007F_FFFF | 0x3F80_0000) - 1.0;
    let log2 = ((bits >> 23) as i32 - 127) as f32 + fraction * (1.3466 - 0.3466 * fraction);
    ((PER_BIT * log2 + SHIFT).to_bits() as i32 - SHIFT.to_bits() as i32).clamp(0, 127) as u8
}
