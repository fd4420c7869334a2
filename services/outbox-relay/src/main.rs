//! Publishes stored events of every category to Kafka.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    let about = "Publishes stored events of every category to Kafka";
    foldline::main_with("outbox-relay", about, async |settings: foldline::ServerSettings, shutdown| {
        foldline::relay::run(&settings.servers()?, shutdown).await
    })
}
