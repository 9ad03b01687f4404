//! Benchmarks of RippleStream beside its peers.
