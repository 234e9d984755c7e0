//! From the bytes of logs to verdicts, through the engine alone.

mod cases;
mod harness;
mod scale;
mod streaming;
