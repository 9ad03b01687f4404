//! The time-series plugin of RippleStream: streamlets, bounded coding and tables.
