//! Embeds the agent: what this program measures reaches the folder `core`, within 0.5.

use std::time::Duration;

use ripplestream::agent::{Agent, Config, Source};
use ripplestream::series::Bound;

fn main() -> ripplestream::Result<()> {
    let mut readings = Source::embedded();
    readings.options.series.error = Bound::Absolute(0.5).into();
    let mut config = Config::new("edge");
    config.push = Some("core".into());
    config.interval = Duration::from_secs(1);
    config.sources.push(readings);

    let agent = Agent::start(config)?;
    for step in 0..30 {
        let celsius = 60.0 + 5.0 * (f64::from(step) / 5.0).sin();
        // Once this returns, the reading survives a kill or a power cut.
        agent.submit([("boiler/temperature", celsius.to_string())])?;
        std::thread::sleep(Duration::from_millis(100));
    }
    print!("{}", agent.metrics());
    agent.stop()
}
