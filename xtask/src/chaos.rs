//! `cargo xtask chaos`.

use anyhow::Result;

use crate::test::Suite;

pub fn main(suite: &Suite) -> Result<()> {
    // The runner takes the tests that match any filter, so a name must replace the module to narrow the run.
    let named = suite.filter.first().is_some_and(|word| !word.starts_with('-'));
    let module = if named { "" } else { "chaos::" };
    suite.run(&format!("test --workspace --test e2e -- --ignored {module}"))
}
