//! Embeds the agent: what this program measures reaches the folder `core`, within 0.5.

use std::time::Duration;

use ripplestream::agent::{Agent, Config};

const CONFIG: &str = r#"
store = "edge"
push = "core"
interval = "1s"

[[source]]
embedded = true
error = 0.5
"#;

fn main() -> ripplestream::Result<()> {
    let agent = Agent::start(Config::parse(CONFIG)?)?;
    for step in 0..30 {
        let celsius = 60.0 + 5.0 * (f64::from(step) / 5.0).sin();
        // Once this returns, the reading survives a kill or a power cut.
        agent.submit([("boiler/temperature", celsius.to_string())])?;
        std::thread::sleep(Duration::from_millis(100));
    }
    print!("{}", agent.metrics());
    agent.stop()
}
