//! Reads the aligned rows once, and keeps a few figures for each position. Nothing later looks at a run again, so
//! the measurements of separate shards merge into those of the whole.
//!
//! `walk` visits every position, `reader` fetches its rows, `gap` sets them against each other, and `position` keeps
//! the outcome. Only `kernel` touches every logit. Of millions of logprobs, `screening` chooses those to visit.

mod entries;
mod figures;
mod fork;
mod gap;
mod grid;
pub mod kernel;
mod lists;
mod measurements;
mod position;
mod profile;
mod reader;
mod routing;
mod row;
mod rule_figures;
mod screening;
mod sketched;
mod states;
pub mod stored;
mod walk;

pub use entries::View;
pub use figures::{ByRole, Fault, Gap, Role};
pub use fork::Fork;
pub use gap::{Terms, noise};
pub use lists::gap_between;
pub use measurements::{MeasuredSequence, Measurements, RunInfo, Setup};
pub use position::{Agreement, KeptValue, Position, RowFigures};
pub use profile::Profile;
pub use reader::{Buffers, Reader};
pub use routing::{Flip, Miscount, Routing};
pub use row::{Request, Row};
pub use rule_figures::TIER_DEPTH;
pub use screening::{Levels, PassageSigns, Totals, choose_passages, cut_into_passages};
pub use walk::{POSITIONS_A_JOB, measure};
