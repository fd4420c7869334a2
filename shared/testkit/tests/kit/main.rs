//! The kit's own parts, and the engine as it runs over them.

mod sinks;
