//! The video plugin of RippleStream: decoding, object sets, GIST, the picture check and encoding.
