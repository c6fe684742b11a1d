//! The benchmark must notice a wire that misbehaves, and one that stalls.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};

use super::harness::load::Load;
use super::harness::text::Text;

fn load(rate: Option<u32>) -> Load {
    let text = Arc::new(Text::new(100));
    Load {
        text,
        items: 3,
        rate,
    }
}

#[tokio::test]
async fn a_lost_repeated_or_damaged_item_fails_the_run() {
    let load = load(None);
    let bodies = |numbers: &[u64]| numbers.iter().map(|&n| load.text.body(n)).collect();
    let cases: [(Vec<String>, _); 5] = [
        (bodies(&[0, 1, 2]), None),
        (bodies(&[0, 2]), Some("item 2 arrived in place of item 1")),
        (bodies(&[0, 0]), Some("item 0 arrived in place of item 1")),
        (
            bodies(&[0, 1, 2, 2]),
            Some("an item arrived after the last"),
        ),
        (
            vec![load.text.body(0).to_uppercase()],
            Some("an item arrived damaged"),
        ),
    ];
    for (bodies, error) in cases {
        let run = load.start().read([stream::iter(bodies).map(Ok)]);
        assert_eq!(run.finish(drop).await.err().as_deref(), error);
    }
}

#[tokio::test]
async fn a_stall_counts_for_every_item_behind_it() {
    let load = load(Some(1000));
    let run = load.start();
    tokio::time::sleep(Duration::from_millis(50)).await;
    let bodies = [0, 1, 2].map(|number| Ok(load.text.body(number)));
    let figures = run.read([stream::iter(bodies)]).finish(drop).await;
    let figures = super::harness::to_json(&figures.unwrap());
    assert!(figures["delivery_p50_ms"].as_f64().unwrap() >= 48.0);
}
