//! Each sink against its real server.

mod counters;
mod elasticsearch;
mod redis;
mod redis_faults;
