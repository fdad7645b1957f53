//! Runs handlers: alone, in a batch of a pipeline, or inside EXEC.

mod dispatch;
mod exec;
mod executor;
mod pipeline_batch;

pub use executor::{BlockingPolicy, Execution, Executor};
pub use pipeline_batch::PipelineBatch;
