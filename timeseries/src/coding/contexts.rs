//! Adaptive distributions over 16 symbols.
//!
//! They are updated in integers, so every processor decodes alike. Every constant here is part of the format.

use wide::i16x16;

use super::entropy::{Coder, Lanes};

/// The total of a distribution. The other 16 of 2^15 give each symbol a floor.
const TOTAL: i16 = 32752;

/// Contexts below this are numbered by the model. Those above are hashed, and may collide.
pub(super) const NUMBERED: usize = 2048;
const HASH_BITS: u32 = 11;
const CONTEXTS: usize = NUMBERED + (1 << HASH_BITS);

#[inline(always)]
pub(super) fn hashed(a: u64, b: u64) -> usize {
    let mixed = a.wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(b).wrapping_mul(0xC2B2_AE3D_27D4_EB4F);
    NUMBERED + (mixed >> (64 - HASH_BITS)) as usize
}

/// What a context expects before it has seen anything.
#[derive(Clone, Copy)]
pub(super) enum Prior {
    /// What the contexts beside it have learned, or else even odds on the symbols below `2^bits`.
    Even { bits: u32 },
    /// A logistic curve around this symbol, whose mean deviation is `spread`. Both are in 256ths.
    Bell { centre: i64, spread: i64 },
}

/// A distribution for each context.
///
/// Lane `i` holds the probability of the symbols below `i`. That is 0 for lane 0, which instead holds the
/// weight of the next symbol, out of 2^16. The update that moves the other lanes moves it toward its floor, so
/// a distribution is about the mean of its first symbols, and then a moving average. All zeros means unused.
pub(super) struct Contexts {
    all: Box<[Lanes; CONTEXTS]>,
    /// What a distribution moves toward after each symbol.
    targets: [Lanes; 16],
}

/// The contexts that are in use, which are few.
#[derive(Clone, Default)]
pub(super) struct Learned(Vec<(u16, [i16; 16])>);

impl Learned {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

impl Contexts {
    /// Contexts that remember about their last `memory` symbols.
    pub fn new(learned: &Learned, memory: i32) -> Self {
        let mut all: Box<[Lanes; CONTEXTS]> =
            vec![Lanes::default(); CONTEXTS].try_into().expect("the length is right");
        learned.0.iter().for_each(|&(context, lanes)| all[usize::from(context)] = Lanes(lanes));
        let target =
            |symbol, lane| if lane == 0 { (65536 / memory) as i16 } else { TOTAL * i16::from(lane > symbol) };
        Self {
            all,
            targets: std::array::from_fn(|symbol| Lanes(std::array::from_fn(|lane| target(symbol, lane)))),
        }
    }

    pub fn learned(&self) -> Learned {
        Learned((0..).zip(self.all.iter().map(|lanes| lanes.0)).filter(|(_, lanes)| lanes[0] != 0).collect())
    }

    /// Codes a symbol by the mean of some contexts' distributions.
    #[inline(always)]
    pub fn symbol<const N: usize>(
        &mut self,
        coder: &mut impl Coder,
        contexts: [usize; N],
        prior: Prior,
        symbol: usize,
    ) -> usize {
        if contexts.iter().any(|context| self.all[context % CONTEXTS].0[0] == 0) {
            self.start(contexts, prior);
        }
        let all = &mut *self.all;
        let mut mixed = i16x16::from_array([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
        for context in contexts {
            let lanes = i16x16::from_array(all[context % CONTEXTS].0);
            mixed +=
                if N == 1 { lanes } else { lanes.mul_keep_high(i16x16::splat((65535 / N.max(2)) as i16)) };
        }
        let symbol = coder.symbol(&Lanes(mixed.to_array()), symbol);
        let target = self.targets[symbol % 16];
        for context in contexts {
            all[context % CONTEXTS] = learn(all[context % CONTEXTS], &target);
        }
        symbol
    }

    #[cold]
    fn start<const N: usize>(&mut self, contexts: [usize; N], prior: Prior) {
        let known =
            contexts.iter().map(|context| self.all[context % CONTEXTS].0).rfind(|lanes| lanes[0] != 0);
        let (mut lanes, worth) = match (prior, known) {
            (Prior::Even { .. }, Some(known)) => (known, 3),
            (Prior::Even { bits }, None) => (
                std::array::from_fn(|lane| {
                    ((lane as i32 * i32::from(TOTAL)) >> bits).min(TOTAL.into()) as i16
                }),
                3,
            ),
            (Prior::Bell { centre, spread }, _) => {
                (std::array::from_fn(|lane| logistic(256 * lane as i64 - 128 - centre, spread)), 48)
            }
        };
        lanes[0] = (65536 / worth) as i16;
        for context in contexts {
            if self.all[context % CONTEXTS].0[0] == 0 {
                self.all[context % CONTEXTS] = Lanes(lanes);
            }
        }
    }
}

/// A fall is rounded down and a rise up, so that neither stops short of its target. The compiler turns the
/// loop into six vector instructions, which are twice as wide as `wide` can choose at run time.
#[inline(always)]
fn learn(Lanes(mut lanes): Lanes, Lanes(target): &Lanes) -> Lanes {
    let weight = i32::from(lanes[0]);
    for lane in 0..16 {
        let gap = target[lane] - lanes[lane];
        lanes[lane] += ((i32::from(gap) * weight) >> 16) as i16 + i16::from(gap > 0);
    }
    Lanes(lanes)
}

/// The share of a logistic distribution that lies below `offset`, with `e^x` taken as `(1 + x/16)^16`.
/// These are single IEEE 754 operations, and a greater offset never gives less.
fn logistic(offset: i64, spread: i64) -> i16 {
    let growth =
        (0..4).fold(1.0 + offset.abs() as f64 / (12.0 * spread.max(1) as f64), |power, _| power * power);
    let tail = (f64::from(TOTAL) / (1.0 + growth)) as i16;
    if offset < 0 { tail } else { TOTAL - tail }
}
