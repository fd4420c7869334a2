//! What an operator does to read models that are in use: rebuild, deploy, verify, pause, trace and restore.

mod chaos;
mod crashes;
mod operating;
mod restoring;
mod support;
mod switching;
mod verifying;
mod versions;
