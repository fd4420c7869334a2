//! The operator's page and API, lag metrics, and the read half of a schema registry.

use foldline::process::{AccessSettings, set_ready};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(clap::Args)]
struct Settings {
    #[command(flatten)]
    console: foldline_console::Settings,
    #[command(flatten)]
    postgres: foldline::postgres::Settings,
    #[command(flatten)]
    access: AccessSettings,
}

fn main() -> std::process::ExitCode {
    let about = "Serves the operator's page and API, lag metrics, and the read half of a schema registry";
    foldline::main_with("console", about, async |Settings { console, postgres, access }, shutdown| {
        let serving = foldline_console::serve(postgres.store()?, &console, access.access()?, shutdown)?;
        // Even while Postgres is down, which is when its metrics matter most.
        set_ready(true);
        serving.await
    })
}
