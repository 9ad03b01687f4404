use ripplestream_errors::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use similarity_core::Plugin;

/// What a [`Plugin`] adds in order to be a kind of stream. Only `kind` is required.
pub trait ItemPlugin: Plugin<Item: Serialize + DeserializeOwned + Sized> + Clone + Send + Sync {
    /// Names the plugin and the encoding of its items. A stream is read and appended to under one kind.
    fn kind(&self) -> &str;

    /// The greatest [error](Plugin::error) that it accepts. With one, `--tolerance` sets another, and `tune` tries some.
    fn tolerance(&self) -> Option<f64> {
        None
    }

    /// The same plugin with another tolerance. One that has a tolerance must implement it.
    fn with_tolerance(&self, _tolerance: f64) -> Self {
        self.clone()
    }

    /// Reads an item from a file or a message.
    fn parse_json(&self, json: &str) -> Result<Self::Item> {
        serde_json::from_str(json).map_err(|error| Error::Data(error.to_string()))
    }

    /// Spells an item on one line, for an export, a follower or a relay.
    fn to_json(&self, item: &Self::Item) -> Result<String> {
        serde_json::to_string(item).map_err(|error| Error::Data(error.to_string()))
    }

    /// What has gone wrong in the methods of `Plugin` since this was last asked, for a plugin whose code can fail.
    /// Such a plugin must accept nothing until then.
    fn take_fault(&self) -> Result<()> {
        Ok(())
    }
}

/// The plugin, with the tolerance that the user has given, if any.
pub(super) fn adjusted<P: ItemPlugin>(plugin: &P, tolerance: Option<f64>) -> Result<P> {
    let Some(tolerance) = tolerance else { return Ok(plugin.clone()) };
    let adjusted = plugin.tolerance().map(|_| plugin.with_tolerance(tolerance));
    plugin.take_fault()?;
    adjusted.filter(|adjusted| adjusted.tolerance() == Some(tolerance)).ok_or_else(|| {
        Error::Usage(format!(
            "--tolerance does not apply, because the plugin for {} takes none",
            plugin.kind()
        ))
    })
}
