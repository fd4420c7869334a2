//! `cargo xtask browser`.

use anyhow::Result;

use crate::test::Suite;

pub fn main(suite: &Suite) -> Result<()> {
    suite.run_ignored("console::browser::", &[])
}
