//! Past these, a checkpoint is refused with a message that names the limit.

pub const MAX_METADATA_BYTES: u64 = 1 << 30;
pub const MAX_NESTING: usize = 500;
