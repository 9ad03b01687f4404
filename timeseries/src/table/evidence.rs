//! What every cell of a column says about the column's type.

use ripplestream_cells::{
    Clock, Day, MARKS, Numeral, PLAUSIBLE_SECONDS, Stamp, Zone, boolean, has_unit, is_missing,
    is_placeholder, non_finite, plain_integer, split_unit,
};

use super::{DateOrder, TimeUnit};

/// Up to this many different words, such as `unavailable`, do not make a column text, however often they come.
pub(super) const FEW_WORDS: usize = 3;

/// A cell to show in a message.
#[derive(Clone, Debug)]
pub(super) struct Example {
    pub line: u64,
    pub text: String,
}

/// The first cell of some kind. It is boxed, since a run keeps the evidence of thousands of files.
pub(super) type Seen = Option<Box<Example>>;

fn remember(slot: &mut Seen, cell: &[u8], line: &impl Fn() -> u64) {
    slot.get_or_insert_with(|| {
        Box::new(Example { line: line(), text: String::from_utf8_lossy(cell).chars().take(60).collect() })
    });
}

#[derive(Clone, Debug, Default)]
pub(super) struct Evidence {
    /// Cells that are not empty, and those of them that spell "missing".
    pub filled: u64,
    pub missing: u64,
    pub booleans: u64,
    /// Cells that are strings in JSON.
    pub quoted: u64,
    /// Whether the quotes of a CSV file say that it is text.
    pub is_marked_as_text: bool,
    pub numbers: Numbers,
    pub times: Times,
    /// The first different cells that are not numbers, and how many cells are numbers but for a unit.
    pub words: Vec<Vec<u8>>,
    pub with_units: u64,
    pub measured: Option<Box<Measured>>,
    pub first_word: Seen,
    pub not_utf8: Seen,
    /// The last of `words` that is nothing but text. It need not be looked at again.
    plain_word: Option<Vec<u8>>,
}

/// The cells that are a number and then a unit.
#[derive(Clone, Debug, Default)]
pub(super) struct Measured {
    pub unit: String,
    pub other_unit: Seen,
    /// Of their numbers alone.
    pub bare: Evidence,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Numbers {
    /// Integers that read the same under either mark.
    pub integers: u64,
    pub non_finite: u64,
    /// Under each mark: the other cells that are numbers, whether any has a fraction, the first that is a
    /// number under this mark alone, and the first in which it may be a decimal mark or not.
    pub marked: [u64; 2],
    pub has_fraction: [bool; 2],
    pub proof: [Seen; 2],
    pub doubt: [Seen; 2],
    pub padded: Seen,
    /// The range of the integers, with 0. One too great for `i128` counts as its maximum.
    pub range: (i128, i128),
    /// How many could be times in each unit, how often those rise and fall, and the most decimals in them.
    pub epochs: [u64; 4],
    /// How many could instead be dates and hours, as 2024013123 could.
    pub packed: u64,
    /// How many could be dates, as 20240131 could.
    pub dates: u64,
    pub rises: u64,
    pub falls: u64,
    pub decimals: usize,
    last_epoch: i128,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Times {
    pub stamps: u64,
    pub first: Seen,
    pub varies: bool,
    pub first_other: Seen,
    /// Cells that are a time of day, alone or after a date.
    pub bare_clocks: u64,
    pub has_clock: bool,
    pub digits: u8,
    pub zoned: Seen,
    pub unzoned: Seen,
    pub has_offsets: bool,
    /// How many cells are like 10:00-11:00, and the first whose offset has moved along with its clock, and so may be none.
    stretches: u64,
    first_stretch: Seen,
    /// The first cell that ends in an abbreviation which stands for no one zone.
    pub unknown_zone: Seen,

    last_zone: Option<Zone>,
    /// Of dates whose order is open: the first that is impossible in each order, the first that differs
    /// by order, and how often each field changes.
    pub impossible: [Seen; 3],
    pub open: Seen,
    pub changes: [u64; 3],
    pub has_short_year: bool,
    pub is_dotted: bool,
    last: Option<Stamp>,
}

impl Evidence {
    #[inline(always)]
    pub fn add(&mut self, cell: &[u8], line: impl Fn() -> u64) {
        self.filled += 1;
        match plain_integer(cell) {
            Some(value) => {
                self.numbers.integers += 1;
                self.numbers.add_whole(value.into(), true);
                if self.numbers.integers == 1 {
                    remember(&mut self.times.first_other, cell, &line);
                }
            }
            None if self.plain_word.as_deref() == Some(cell) => {}
            None => self.add_other(cell, &line),
        }
    }

    fn add_other(&mut self, written: &[u8], line: &impl Fn() -> u64) {
        let cell = written.trim_ascii();
        if is_missing(cell) {
            self.missing += 1;
            return;
        }
        // A column that has been all times is not tried as numbers first.
        let is_time = self.times.stamps > 0 && self.times.add(cell, line);
        if !is_time && self.numbers.add(cell, line) {
            // pandas writes a missing time as NaN.
            if non_finite(cell).is_none() {
                remember(&mut self.times.first_other, cell, line);
            }
            return;
        }
        remember(&mut self.first_word, cell, line);
        if self.words.len() <= FEW_WORDS && !self.words.iter().any(|word| word == cell) {
            self.words.push(cell.into());
        }
        let is_time = is_time || (self.times.stamps == 0 && self.times.add(cell, line));
        let clock = (cell.len() <= 20 && !(is_time && cell.len() > 8)).then(|| Clock::parse(cell)).flatten();
        if let Some(clock) = clock {
            self.times.bare_clocks += 1;
            self.times.add_clock(Some(clock), cell, line);
        }
        if is_time {
            return;
        }
        remember(&mut self.times.first_other, cell, line);
        if self.times.unknown_zone.is_none() && Stamp::has_unknown_zone(cell) {
            remember(&mut self.times.unknown_zone, cell, line);
        }
        if str::from_utf8(cell).is_err() {
            remember(&mut self.not_utf8, cell, line);
        }
        match (boolean(cell), has_unit(cell)) {
            (Some(_), _) => self.booleans += 1,
            (_, true) => self.add_with_unit(cell, line),
            _ if clock.is_none() && self.words.len() <= FEW_WORDS => self.plain_word = Some(written.into()),
            _ => {}
        }
    }

    fn add_with_unit(&mut self, cell: &[u8], line: &dyn Fn() -> u64) {
        self.with_units += 1;
        let Some((number, unit)) = split_unit(cell) else { return };
        let unit = String::from_utf8_lossy(unit);
        let measured = self
            .measured
            .get_or_insert_with(|| Box::new(Measured { unit: unit.to_string(), ..Measured::default() }));
        if measured.unit != unit {
            remember(&mut measured.other_unit, cell, &line);
        }
        measured.bare.filled += 1;
        measured.bare.numbers.add(number, &line);
    }

    /// Whether every cell is a string in JSON. NaN has to be one, and says nothing by that.
    pub fn is_quoted(&self) -> bool {
        self.quoted == self.filled && self.numbers.non_finite < self.filled
    }

    /// Whether it has nothing but what a sensor says in place of a reading, such as `unavailable`.
    pub fn has_only_placeholders(&self) -> bool {
        let numbers = self.numbers.count(0).max(self.numbers.count(1));
        numbers == 0
            && (1..=FEW_WORDS).contains(&self.words.len())
            && self.words.iter().all(|word| is_placeholder(word))
    }

    /// The cells that hold something.
    pub fn values(&self) -> u64 {
        self.filled - self.missing
    }
}

impl Numbers {
    /// The cells that are numbers under a mark.
    pub fn count(&self, mark: usize) -> u64 {
        self.integers + self.non_finite + self.marked[mark]
    }

    /// Returns whether the cell is a number.
    fn add(&mut self, cell: &[u8], line: &impl Fn() -> u64) -> bool {
        let readings = MARKS.map(|mark| Numeral::scan(cell, mark));
        let Some(numeral) = readings[0].or(readings[1]) else {
            self.non_finite += u64::from(non_finite(cell).is_some());
            return non_finite(cell).is_some();
        };
        for (mark, reading) in readings.iter().enumerate() {
            let Some(reading) = reading else { continue };
            self.marked[mark] += 1;
            self.has_fraction[mark] |= !reading.is_integer();
            match readings[1 - mark] {
                None => remember(&mut self.proof[mark], cell, line),
                Some(other) if reading.fraction.is_some() && other.fraction.is_none() => {
                    remember(&mut self.doubt[mark], cell, line)
                }
                _ => {}
            }
        }
        if numeral.is_padded() {
            remember(&mut self.padded, cell, line);
        }
        if numeral.is_integer() || numeral.has_exponent() || cell.len() > 8 {
            self.add_whole(numeral.scaled(0).unwrap_or(i128::MAX), numeral.is_integer());
        }
        self.decimals = self.decimals.max(numeral.fraction.map_or(0, <[u8]>::len));
        true
    }

    #[inline(always)]
    fn add_whole(&mut self, whole: i128, is_integer: bool) {
        if is_integer && !(self.range.0..=self.range.1).contains(&whole) {
            self.range = (self.range.0.min(whole), self.range.1.max(whole));
        }
        if whole >= PLAUSIBLE_SECONDS.start {
            self.add_epoch(whole);
        } else if whole >= 19_000_000 && is_integer {
            self.dates += u64::from(Day::packed(whole).is_some());
        }
    }

    fn add_epoch(&mut self, whole: i128) {
        if let Some(unit) = TimeUnit::of_count(whole) {
            self.epochs[unit as usize] += 1;
        }
        if let Ok(digits @ 1_900_000_000..2_100_000_000) = u32::try_from(whole) {
            self.packed += u64::from(matches!(
                (digits / 10_000 % 100, digits / 100 % 100, digits % 100),
                (1..=12, 1..=31, 0..=24)
            ));
        }
        self.rises += u64::from(whole > self.last_epoch);
        self.falls += u64::from(whole < self.last_epoch);
        self.last_epoch = whole;
    }
}

impl Times {
    /// Returns whether the cell is a date, with or without a time.
    fn add(&mut self, cell: &[u8], line: &impl Fn() -> u64) -> bool {
        let Some(stamp) = Stamp::parse(cell) else { return false };
        self.stamps += 1;
        remember(&mut self.first, cell, line);
        self.has_clock |= stamp.clock.is_some();
        self.add_clock(stamp.clock, cell, line);
        let last = self.last.replace(stamp);
        self.varies |= last.is_some_and(|last| last != stamp);
        if let Day::Unordered { fields, has_short_year, is_dotted } = stamp.day
            && last.is_none_or(|last| last.day != stamp.day)
        {
            for order in DateOrder::ALL.into_iter().filter(|&order| stamp.day.in_order(order).is_none()) {
                remember(&mut self.impossible[order as usize], cell, line);
            }
            if fields[0] != fields[1] || has_short_year {
                remember(&mut self.open, cell, line);
            }
            if let Some(Day::Unordered { fields: before, .. }) = last.map(|last| last.day) {
                (0..3).for_each(|field| self.changes[field] += u64::from(before[field] != fields[field]));
            }
            self.has_short_year |= has_short_year;
            self.is_dotted |= is_dotted;
        }
        true
    }

    fn add_clock(&mut self, clock: Option<Clock>, cell: &[u8], line: &impl Fn() -> u64) {
        let Clock { seconds, digits, zone, .. } = clock.unwrap_or_default();
        if let Some(Zone::Offset(east)) = zone {
            let has_moved = self.last_zone.replace(Zone::Offset(east)).is_some_and(|last| Some(last) != zone);
            if (1..=3600).contains(&(-east - seconds)) {
                self.stretches += 1;
                if has_moved {
                    remember(&mut self.first_stretch, cell, line);
                }
            }
        }
        self.digits = self.digits.max(digits);
        self.has_offsets |= matches!(zone, Some(Zone::Offset(_)));
        remember(if zone.is_some() { &mut self.zoned } else { &mut self.unzoned }, cell, line);
    }

    /// A cell that shows the column to hold stretches such as 10:00-11:00. A time in America looks like one for an hour a day.
    pub fn stretch(&self) -> Option<&Example> {
        self.first_stretch.as_deref().filter(|_| 2 * self.stretches > self.stamps.max(self.bare_clocks))
    }

    /// The order of day and month, if only one of the two is possible.
    pub fn proven_order(&self) -> Option<DateOrder> {
        match self.impossible {
            [None, Some(_), _] => Some(DateOrder::DayFirst),
            [Some(_), None, _] => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }
}
