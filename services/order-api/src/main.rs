//! Runs the order API.

use foldline::ServerSettings;
use foldline::process::{AccessSettings, set_ready};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(clap::Args)]
struct Settings {
    #[command(flatten)]
    api: foldline_order_api::Settings,
    #[command(flatten)]
    access: AccessSettings,
    #[command(flatten)]
    servers: ServerSettings,
}

fn main() -> std::process::ExitCode {
    foldline::main_with("order-api", "Serves order commands and queries", async |settings: Settings, shutdown| {
        let access = settings.access.access()?;
        let serving = foldline_order_api::serve(&settings.servers.servers()?, &settings.api, access, shutdown)?;
        set_ready(true);
        serving.await
    })
}
