use foldline_testkit::MemorySink;
use foldline_testkit::conformance::{Options, check};

fn options(sink: &MemorySink) -> Options {
    let sink = sink.clone();
    let count = move |id: &str| sink.view(id)?["count"].as_i64();
    Options {
        keeps_sums: true,
        reader: Some(Box::new(move |id| Box::pin(std::future::ready(count(&id))))),
        seeds: 100,
        ..Options::default()
    }
}

#[tokio::test]
async fn the_memory_sink_conforms_with_separate_generations() {
    let sink = MemorySink::default();
    check(sink.clone(), options(&sink)).await;
}

#[tokio::test]
async fn the_memory_sink_conforms_in_place() {
    let sink = MemorySink::in_place();
    check(sink.clone(), options(&sink)).await;
}
