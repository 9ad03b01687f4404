//! The settings that libraries take only from the environment.

use std::env;

/// Newer releases of ONNX Runtime send telemetry, and SVT-AV1 prints its settings for each snippet.
const VARIABLES: [(&str, &str); 2] = [("ORT_DISABLE_TELEMETRY", "1"), ("SVT_LOG", "1")];

ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn set_defaults() {
        for (name, value) in VARIABLES.into_iter().filter(|(name, _)| env::var_os(name).is_none()) {
            #[allow(unsafe_code, reason = "the libraries have no other switch that acts before they load")]
            // SAFETY: This runs before `main`, when no other thread can read the environment. A program that loads
            // us as a shared library sets the variables first, as the Python package does.
            unsafe {
                env::set_var(name, value);
            }
        }
    }
}
