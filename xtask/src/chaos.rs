//! `cargo xtask chaos`: the slow fault tests, the search tests against OpenSearch, and last the soak.

use anyhow::Result;
use foldline_servers::Kind;

use crate::shell::{cargo, show};
use crate::test::Suite;

const RUNNER: &str = "test --workspace --test e2e --";
const SOAK: &str = "chaos::soak::";
/// The tests of the search sink, and those that run its projector.
const SEARCH: &str = "sinks::elasticsearch:: faults::losses::a_deleted_index pipeline::an_import";

pub fn main(suite: &Suite) -> Result<()> {
    if !suite.filter.is_empty() {
        return suite.run_ignored("chaos::", &[]);
    }
    suite.run(&format!("{RUNNER} --ignored chaos:: --skip {SOAK}"), &[])?;
    suite.run_on(Kind::OpenSearch, &format!("{RUNNER} {SEARCH}"), &[])?;
    // It starts servers of its own.
    show(&mut cargo(&format!("{RUNNER} --ignored --nocapture {SOAK}")))
}
