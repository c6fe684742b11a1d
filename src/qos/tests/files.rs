use std::path::PathBuf;

use super::{assert_refused, millis, parse, properties, secs};
use crate::qos::error::QosError;
use crate::qos::policy::{Reliability, Start};
use crate::qos::profiles::Profiles;

fn load(bytes: &[u8]) -> Result<Profiles, QosError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Profiles::load(&file)
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = |encoding: &str| {
        let topics = properties(&[("revenge.topics", "la città")]);
        format!(
            "<?xml version='1.0' encoding='{encoding}'?>\n\
             <dds><datareader_qos name='P'>\n{topics}</datareader_qos></dds>"
        )
    };
    let latin1 = |text: String| encoding_rs::WINDOWS_1252.encode(&text).0.into_owned();
    let with_bom = format!("\u{feff}{}", text("UTF-8"));
    for bytes in [
        with_bom.replace('\n', "\r\n").into_bytes(),
        with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("\n\n{}", text("UTF-16")).into_bytes(),
        text("UTF-8").replace(' ', "\u{a0}").into_bytes(),
        latin1(text("ISO-8859-1")),
        latin1(format!("\n{}", text("ISO-8859-1").replace(' ', "\u{a0}"))),
    ] {
        let qos = load(&bytes).unwrap().sink(None, None).unwrap();
        assert_eq!(qos.filter.topics, ["la città"]);
    }
    assert_refused(load(&latin1(text("UTF-8"))), &[":3:", "save the file as"]);
}

#[test]
fn entities_and_excess_are_refused() {
    let entity = "\n<!DOCTYPE dds [<!ENTITY x SYSTEM 'other.xml'>]><dds>&x;</dds>";
    assert_refused(parse(entity), &["test.xml:2: a DOCTYPE"]);
    let deep = "<a>".repeat(100_000) + &"</a>".repeat(100_000);
    assert_refused(parse(&deep), &["limit of 64"]);
    assert_refused(load(&vec![b' '; (4 << 20) + 1]), &["limit of 4 MiB"]);
    assert_refused(load(b""), &["is empty"]);
    assert_refused(Profiles::load("missing.xml"), &["cannot read", "missing"]);
}

#[test]
fn the_example_in_the_docs_means_what_they_say() {
    let page = include_str!("../../../docs/profiles.md");
    let example = page.split("```").find_map(|part| part.strip_prefix("xml"));
    let profiles = parse(example.unwrap()).unwrap();
    let sport = profiles.source(None, Some("sport/tennis")).unwrap();
    assert_eq!((sport.trust, sport.lifespan), (Some(90), secs(600)));
    assert_eq!(profiles.source(None, None).unwrap().lifespan, None);
}

#[test]
fn other_vendors_files_load_with_the_right_values() {
    let Some(samples) = std::env::var_os("REVENGE_SAMPLES") else {
        return crate::testing::skip::skip("REVENGE_SAMPLES");
    };
    let folder = PathBuf::from(samples).join("qos-xml");
    for entry in std::fs::read_dir(&folder).unwrap() {
        let report = Profiles::load(entry.unwrap().path()).unwrap().report();
        assert!(report.to_string().contains("ignored: "));
    }
    let load = |name| Profiles::load(folder.join(name)).unwrap();

    let ice = load("rti-mdpnp-ice_library.xml");
    let waveform = ice.source(Some("waveform_data"), None).unwrap();
    assert_eq!(
        (waveform.lifespan, waveform.batch_bytes),
        (secs(15), Some(0))
    );
    assert_eq!(ice.sink(Some("himss"), None).unwrap().start, Start::Last(5));
    let default = ice.sink(None, None).unwrap();
    assert_eq!(default.reliability, Reliability::BestEffort);

    let opendds = load("opendds-deadline.xml").source(None, None).unwrap();
    assert_eq!(opendds.deadline, secs(3));
    let fast = load("fastdds-hello-world.xml").sink(None, None).unwrap();
    assert_eq!(fast.start, Start::Last(100));
    let fast = load("fastdds-datareader.xml").sink(None, None).unwrap();
    assert_eq!(
        (fast.deadline, fast.min_separation),
        (secs(5), millis(1000))
    );
    let splice = load("opensplice-default.xml").source(None, None).unwrap();
    assert_eq!(splice, crate::qos::policy::SourceQos::default());
    assert_eq!(load("rti-ros2-topic-filter.xml").warnings().len(), 2);
}

#[test]
fn fuzz_profiles() {
    let samples = [
        include_str!("../../../qos_profiles/sinks.xml"),
        include_str!("../../../qos_profiles/sources.xml"),
    ];
    let samples =
        samples.map(|text| text.replace("<qos_library name=\"", "<qos_library name=\"My"));
    crate::testing::fuzz::fuzz(&samples.map(Vec::from), 1500, |bytes| {
        let Ok(profiles) = super::parse(&String::from_utf8_lossy(bytes)) else {
            return false;
        };
        serde_json::to_string(&profiles.report()).is_ok()
    });
}
