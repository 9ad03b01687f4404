//! SQL over the streams of a store or a replica, and a server of it. `docs/sql.md` describes the tables.
//!
//! ```
//! use std::sync::Arc;
//!
//! use ripplestream::series::arrow_array::{Int64Array, RecordBatch};
//! use ripplestream::sql::{Catalog, Options, Query};
//! use ripplestream::{Mode, Store, series};
//!
//! # let folder = tempfile::tempdir()?;
//! let mut store = Store::open_as(folder.path(), "edge")?;
//! for (room, ppm) in [("rooms/hall", vec![410, 430]), ("rooms/lab", vec![900, 1200])] {
//!     let rows = RecordBatch::try_from_iter([("co2", Arc::new(Int64Array::from(ppm)) as _)])?;
//!     series::write(&mut store, room, &rows.schema(), [Ok(rows)], Mode::Create, &Default::default(), &())?;
//! }
//!
//! let query = Query::new("SELECT stream FROM series('rooms/*') GROUP BY 1 HAVING max(co2) > ?")?.bind(1000);
//! for rows in query.run(&Catalog::of(&store), &Options::default(), &())? {
//!     assert_eq!(rows?.num_rows(), 1);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::path::Path;

use ripplestream_errors::Result;
use ripplestream_store::{Replica, Store};

pub use ripplestream_postgres::{ServeOptions, Server};
pub use ripplestream_sql::{Answer, Catalog, Options, OutputOptions, Parameter, Query};

/// A store or a replica that is to be read where it is. A folder must be there, as it need not be for a push.
pub fn open(location: impl AsRef<Path>) -> Result<Replica> {
    let replica = Replica::open(&location)?;
    if !replica.name().contains("://") && !Path::new(replica.name()).is_dir() {
        Store::open(location)?;
    }
    Ok(replica)
}
