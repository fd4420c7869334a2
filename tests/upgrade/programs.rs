//! The Rust in the release's README, guides and examples, as a user's crates that depend on this checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use foldline_servers::run;

use super::released;

/// A sink of one's own is not promised to compile. Turn this off when `Sink` changes.
const WITH_OWN_SINK: bool = true;
/// The lines that start the hotel's sink and its test.
const OWN_SINK: [&str; 3] = ["mod board;", "pub use board::Board;", "#[tokio::test]\nasync fn the_board_is_a_sink"];

const WORKSPACE: &str = include_str!("programs/workspace.toml");
const DOCS: &str = include_str!("programs/docs.toml");
/// What the guides leave out around their fragments. `write-a-projection!(6)` stands for that page's block 6.
const FRAGMENTS: &str = include_str!("programs/fragments.rs.in");
/// The blocks that the guide tells its reader to put into one file.
const WHOLE_PROGRAM: [usize; 6] = [0, 1, 2, 3, 4, 5];

fn rust_blocks(page: &str) -> Result<Vec<String>> {
    let text = fs::read_to_string(released("source").join(page))?;
    let blocks = text.split("```").filter(|block| block.starts_with("rust"));
    Ok(blocks.filter_map(|block| Some(block.split_once('\n')?.1.to_owned())).collect())
}

fn write_docs_crate(folder: &Path) -> Result<()> {
    let (guide, reactions) = (rust_blocks("docs/write-a-projection.md")?, rust_blocks("docs/reactions.md")?);
    let mut fragments = FRAGMENTS.to_owned();
    for (page, blocks, first) in [("write-a-projection", &guide, WHOLE_PROGRAM.len()), ("reactions", &reactions, 0)] {
        for (number, block) in blocks.iter().enumerate().skip(first) {
            let place = format!("{page}!({number})");
            assert!(fragments.contains(&place), "there is no place for {place}:\n{block}");
            fragments = fragments.replace(&place, block);
        }
    }
    let program = WHOLE_PROGRAM.map(|number| guide[number].as_str()).concat() + "use foldline::given;";

    fs::create_dir_all(folder.join("src/bin"))?;
    fs::write(folder.join("Cargo.toml"), DOCS)?;
    fs::write(folder.join("src/lib.rs"), fragments)?;
    fs::write(folder.join("src/bin/guide.rs"), program)?;
    Ok(fs::write(folder.join("src/bin/readme.rs"), rust_blocks("README.md")?.concat())?)
}

fn leave_out_own_sink(folder: &Path) -> Result<()> {
    for file in ["released/hotel/src/lib.rs", "released/hotel/tests/hotel.rs", "docs/src/lib.rs"] {
        let text = fs::read_to_string(folder.join(file))?.replace("{Board, ", "{");
        let text = OWN_SINK.iter().fold(text, |text, item| text.replace(item, &format!("#[cfg(false)] {item}")));
        fs::write(folder.join(file), text)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs the last release: run cargo xtask upgrade"]
fn the_releases_documented_programs_compile_unchanged() -> Result<()> {
    let (checkout, scratch) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), Path::new(env!("CARGO_TARGET_TMPDIR")));
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    run(Command::new("cp").arg("-R").arg(released("source/examples")).arg(folder.join("released")))?;
    write_docs_crate(&folder.join("docs"))?;
    if !WITH_OWN_SINK {
        leave_out_own_sink(folder)?;
    }
    fs::write(folder.join("Cargo.toml"), WORKSPACE.replace("CHECKOUT", &checkout.display().to_string()))?;
    fs::copy(checkout.join("Cargo.lock"), folder.join("Cargo.lock"))?;

    // Cargo tells crates apart by their place in their workspace, and none of these has the place of one of ours.
    let mut check = Command::new(env!("CARGO"));
    check.args(["check", "--offline", "--workspace", "--all-targets", "--target-dir"]).arg(scratch.join(".."));
    // These describe the tests' own package. Build scripts watch them, and would run again.
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.contains("MANIFEST")) {
        check.env_remove(name);
    }
    run(check.current_dir(folder)).map(drop)
}
