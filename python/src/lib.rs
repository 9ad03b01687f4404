//! The native module of the ripplestream Python package.
