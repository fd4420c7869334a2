//! The faults that are quick to stage. Each ends with every read model equal to a fold of the store.

mod consumers;
mod databases;
mod health;
mod losses;
mod poison;
mod relay;
mod writers;
