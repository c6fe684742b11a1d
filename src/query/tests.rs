use super::Query;
use super::document::{Document, Terms};
use crate::item::Item;
use crate::item::time::parse_time;

fn story() -> Item {
    let body = "<p class=\"a>lead\">Die Stra<b>ß</b>e in ŁÓDŹ&nbsp;floods</p><script>hidden()</script><!-- hidden --><p>東京都の天気はﾊﾟﾝです</p>";
    let mut item = Item::new("Café owners don't fear 10:30 curfew")
        .with_id("urn:a:1")
        .with_body(body)
        .with_topic("Sport/Tennis");
    item.content_type = "text/html".into();
    (item.note, item.language) = (Some("hidden".into()), Some("de-AT".into()));
    item.published = parse_time("2026-03-04T23:59:59Z").ok();
    item
}

#[test]
fn queries_mean_what_they_say() {
    let terms = Terms::of(&story());
    let matching = "CAFE | cafe\u{301} | strasse lodz | \"owners don’t\" | 10:30 | 京都 | パン | headline:(cafe OR tea) | cafe -tea | NOT tea \
        | tea OR cafe AND curfew | topic:sport | Topic:\"sport/tennis\" | language:de | id:urn:a:1 | date:2026-03-04 | until:2026-03-04 \
        | date:2026-01-01.. | priority:basic | Curfew: cafe - owners | “fear 10” | ";
    let failing = "caf | hidden | lead | class | script | \"cafe fear\" | body:cafe | ハン | 東都 | topic:tennis | topic:spo | from:2026-03-05 \
        | (tea OR cafe) AND milk | -cafe | \"curfew die\"";
    for (queries, wanted) in [(matching, true), (failing, false)] {
        for text in queries.split('|') {
            assert_eq!(
                text.parse::<Query>().unwrap().matches(&terms),
                wanted,
                "{text}"
            );
        }
    }
}

#[test]
fn a_fault_is_shown_where_it_is() {
    for (text, position) in [
        ("é (a", 3),
        ("a \"b", 3),
        ("a)", 2),
        ("a AND", 6),
        ("OR a", 1),
        ("a titel:b", 3),
        ("date:soon", 6),
        ("headline:", 10),
        ("a elect*", 3),
        ("&", 1),
        (&"(".repeat(40), 18),
        (&"a ".repeat(70), 129),
        (&"a".repeat(2000), 1025),
    ] {
        assert_eq!(
            text.parse::<Query>().unwrap_err().position,
            position,
            "{text}"
        );
    }
}

#[test]
fn an_excerpt_marks_the_match_in_the_text_as_it_was_written() {
    let item = Item::new("").with_body(format!(
        "{}Der Bär tanzt{}",
        "before ".repeat(50),
        " after".repeat(90)
    ));
    let excerpt = "\"bar tanzt\" -after"
        .parse::<Query>()
        .unwrap()
        .excerpt(&Document::of(&item));
    let [lead, found, rest] = &excerpt[..] else {
        panic!("{excerpt:?}")
    };
    assert_eq!((&found.text[..], found.is_match), ("Bär tanzt", true));
    assert!(
        lead.text.starts_with("…before") && rest.text.ends_with("after…"),
        "{excerpt:?}"
    );
}

#[test]
fn no_text_panics_the_parser_or_an_excerpt() {
    let parts = [
        "a", "é", "京", "ﾞ", "\u{301}", " ", " ", "(", ")", "\"", "„", "-", ":", "OR", "NOT ",
        "body:", "date:", "..", "<", "</", "<script", ">", "&", "ﷺ",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text =
        |most| String::from_iter((0..rng.usize(..most)).map(|_| parts[rng.usize(..parts.len())]));
    let mut marked = 0;
    for _ in 0..5000 {
        if let Ok(query) = text(6).parse::<Query>() {
            let item = Item {
                content_type: "text/html".into(),
                ..Item::new(text(400)).with_body(text(400))
            };
            marked += query
                .excerpt(&Document::of(&item))
                .iter()
                .chain(&query.marked_headline(&item.headline))
                .filter(|piece| piece.is_match)
                .count();
        }
    }
    assert!(marked > 100, "{marked}");
}
