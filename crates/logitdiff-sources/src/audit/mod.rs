//! The audit of a saved reply, of one in memory, or of a live server.

mod document;
mod flow;
mod report;

pub use document::Document;
pub use flow::Audit;
pub use report::AuditReport;
