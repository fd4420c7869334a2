//! Keeps the occupancy in memory, and prints how many reservations are in house whenever that may have changed.

use foldline::{InMemory, Store, tokio};
use hotel::Occupancy;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let store = Store::at(&std::env::var("DATABASE_URL").unwrap_or_default())?;
    store.ping().await?;
    let occupancy = InMemory::project::<Occupancy>(&store);
    let mut stays = occupancy.caught_up().await?;
    loop {
        println!("{} in house", stays.len());
        stays = occupancy.changed_since(&stays).await?;
    }
}
