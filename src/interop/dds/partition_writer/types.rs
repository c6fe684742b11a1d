//! `Delivery` of `idl/news.idl` once more, as dust_dds encodes only what it has derived.

use dust_dds::infrastructure::type_support::DdsType;

use crate::interop::model;
use crate::protocol::fields::Field;

#[derive(DdsType)]
#[dust_dds(extensibility = "final")]
pub(super) struct Delivery {
    replica: u32,
    journal: u64,
    index: u64,
    item: News,
}

#[derive(DdsType)]
#[dust_dds(extensibility = "final")]
struct News {
    id: String,
    version: u32,
    status: u32,
    headline: String,
    body: String,
    content_type: String,
    topics: Vec<String>,
    priority: u32,
    trust: u8,
    source: String,
    link: String,
    published_ms: i64,
    expires_ms: i64,
    embargoed_ms: i64,
    extras: Vec<Extra>,
}

#[derive(DdsType)]
#[dust_dds(extensibility = "final")]
struct Extra {
    name: String,
    text: String,
}

impl From<model::Delivery> for Delivery {
    fn from(delivery: model::Delivery) -> Self {
        let news = delivery.item;
        let extra = |Field { name, text }| Extra { name, text };
        Self {
            replica: delivery.replica,
            journal: delivery.place.journal.0,
            index: delivery.place.index,
            item: News {
                id: news.id,
                version: news.version,
                status: news.status as u32,
                headline: news.headline,
                body: news.body,
                content_type: news.content_type,
                topics: news.topics,
                priority: news.priority as u32,
                trust: news.trust,
                source: news.source,
                link: news.link,
                published_ms: news.published_ms,
                expires_ms: news.expires_ms,
                embargoed_ms: news.embargoed_ms,
                extras: news.extras.into_iter().map(extra).collect(),
            },
        }
    }
}
