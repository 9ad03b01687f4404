//! Semantic deduplication of time series and video: the library and the command.
