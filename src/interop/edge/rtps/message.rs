//! Takes an RTPS message apart.

use std::ops::Range;

use super::cdr::Input;
use super::{Entity, Prefix};
use crate::interop::model::Guid;
use crate::protocol::time::WallTime;

pub(super) const PAD: u8 = 0x01;
pub(super) const ACKNACK: u8 = 0x06;
pub(super) const HEARTBEAT: u8 = 0x07;
pub(super) const GAP: u8 = 0x08;
pub(super) const INFO_TS: u8 = 0x09;
pub(super) const INFO_SRC: u8 = 0x0c;
pub(super) const INFO_DST: u8 = 0x0e;
pub(super) const NACK_FRAG: u8 = 0x12;
pub(super) const DATA: u8 = 0x15;
pub(super) const DATA_FRAG: u8 = 0x16;

pub(super) const LITTLE_ENDIAN: u8 = 0x01;
/// Of a HEARTBEAT or ACKNACK: it wants no answer.
pub(crate) const FINAL: u8 = 0x02;
pub(super) const LIVELINESS: u8 = 0x04;
pub(super) const HAS_INLINE_QOS: u8 = 0x02;
pub(super) const HAS_DATA: u8 = 0x04;
const FRAGMENT_IS_KEY: u8 = 0x04;
const NO_TIMESTAMP: u8 = 0x02;

pub(super) const SENTINEL: u16 = 0x0001;
pub(super) const KEY_HASH: u16 = 0x0070;
pub(super) const STATUS_INFO: u16 = 0x0071;
/// The most numbers in one set.
pub(super) const SET_SIZE: u32 = 256;

pub(crate) struct Submessage<'a> {
    pub(crate) reader: Entity,
    pub(crate) writer: Entity,
    pub(crate) body: Body<'a>,
}

pub(crate) enum Body<'a> {
    Data(Data<'a>),
    Heartbeat { held: Range<u64>, is_final: bool },
    Gap { range: Range<u64>, more: Vec<u64> },
    AckNack { base: u64, missing: Vec<u64> },
    NackFrag { number: u64, missing: Vec<u64> },
}

/// A sample, or some of its fragments.
pub(crate) struct Data<'a> {
    pub(super) number: u64,
    pub(super) written_at: Option<WallTime>,
    pub(super) key: Option<Guid>,
    /// It says that its instance is disposed or unregistered.
    pub(crate) is_farewell: bool,
    pub(super) fragments: Option<Fragments>,
    pub(crate) payload: &'a [u8],
}

#[derive(Clone, Copy)]
pub(super) struct Fragments {
    /// Counted from 0.
    pub(super) first: usize,
    pub(super) count: usize,
    pub(super) size: usize,
    pub(super) sample_size: usize,
}

/// A participant, and submessages that it sent.
type Sent<'a> = (Prefix, Vec<Submessage<'a>>);

/// What is addressed to `own`, by sender: the participants of a Cyclone DDS process share datagrams.
/// A malformed submessage ends the message.
pub(crate) fn parse(datagram: &[u8], own: Prefix) -> Option<Vec<Sent<'_>>> {
    let mut header = Input::new(datagram.strip_prefix(b"RTPS\x02")?, true);
    header.take(3)?;
    let mut senders = vec![(header.array()?, Vec::new())];
    parse_submessages(header.rest(), own, &mut senders);
    Some(senders)
}

fn parse_submessages<'a>(
    mut rest: &'a [u8],
    own: Prefix,
    senders: &mut Vec<Sent<'a>>,
) -> Option<()> {
    let (mut is_for_us, mut written_at) = (true, None);
    loop {
        let (&[kind, flags], after) = rest.split_first_chunk()?;
        let mut input = Input::new(after, flags & LITTLE_ENDIAN != 0);
        let size = match input.u16()? {
            0 if kind != PAD && kind != INFO_TS => input.rest().len(),
            size => size.into(),
        };
        let mut body = input.part(size)?;
        rest = input.rest();
        let (_, out) = senders.last_mut()?;
        match kind {
            INFO_SRC => {
                // An unused word, the protocol's version and the vendor.
                body.take(8)?;
                senders.push((body.array()?, Vec::new()));
                written_at = None;
            }
            INFO_DST => is_for_us = [own, [0; 12]].contains(&body.array()?),
            INFO_TS if flags & NO_TIMESTAMP != 0 => written_at = None,
            INFO_TS => {
                let (seconds, fraction) = (body.u32()?, body.u32()?);
                let ms = i64::from(seconds) * 1000 + ((i64::from(fraction) * 1000) >> 32);
                written_at = (seconds != u32::MAX).then_some(WallTime(ms));
            }
            DATA | DATA_FRAG if is_for_us => out.push(data(kind, flags, body, written_at)?),
            HEARTBEAT | GAP | ACKNACK | NACK_FRAG if is_for_us => {
                out.push(control(kind, flags, body)?)
            }
            _ => {}
        }
    }
}

fn data(kind: u8, flags: u8, mut input: Input, written_at: Option<WallTime>) -> Option<Submessage> {
    input.u16()?;
    let header_size = input.u16()?;
    let mut header = input.part(header_size.into())?;
    let (reader, writer, number) = (header.array()?, header.array()?, number(&mut header)?);
    let fragments = match kind {
        DATA_FRAG => Some(Fragments {
            first: header.u32()?.checked_sub(1)? as usize,
            count: header.u16()?.into(),
            size: header.u16().filter(|&size| size > 0)?.into(),
            sample_size: header.u32()? as usize,
        }),
        _ => None,
    };
    let mut is_farewell = match kind {
        DATA => flags & HAS_DATA == 0,
        _ => flags & FRAGMENT_IS_KEY != 0,
    };
    let mut key = None;
    if flags & HAS_INLINE_QOS != 0 {
        for (id, mut value) in parameters(&mut input)? {
            match id {
                KEY_HASH => key = value.array(),
                STATUS_INFO => is_farewell |= value.array::<4>()?[3] & 3 != 0,
                _ => {}
            }
        }
    }
    let payload = input.rest();
    let body = Body::Data(Data {
        number,
        written_at,
        key,
        is_farewell,
        fragments,
        payload,
    });
    Some(Submessage {
        reader,
        writer,
        body,
    })
}

fn control(kind: u8, flags: u8, mut input: Input) -> Option<Submessage> {
    let (reader, writer, first) = (input.array()?, input.array()?, number(&mut input)?);
    let body = match kind {
        HEARTBEAT => Body::Heartbeat {
            held: first..number(&mut input)? + 1,
            is_final: flags & FINAL != 0,
        },
        GAP => {
            let end = number(&mut input)?;
            Body::Gap {
                range: first..end,
                more: set(end, &mut input)?,
            }
        }
        ACKNACK => Body::AckNack {
            base: first,
            missing: set(first, &mut input)?,
        },
        _ => Body::NackFrag {
            number: first,
            missing: set(input.u32()?.into(), &mut input)?,
        },
    };
    Some(Submessage {
        reader,
        writer,
        body,
    })
}

/// A negative one is refused, so there is room to add to any other.
fn number(input: &mut Input) -> Option<u64> {
    let high = input.u32().filter(|high| high >> 31 == 0)?;
    Some(u64::from(high) << 32 | u64::from(input.u32()?))
}

fn set(base: u64, input: &mut Input) -> Option<Vec<u64>> {
    let bits = input.u32().filter(|&bits| bits <= SET_SIZE)?;
    let (mut members, mut word) = (Vec::new(), 0);
    for bit in 0..bits {
        if bit % 32 == 0 {
            word = input.u32()?;
        }
        if word << (bit % 32) >> 31 == 1 {
            members.push(base + u64::from(bit));
        }
    }
    Some(members)
}

pub(super) fn parameters<'a>(input: &mut Input<'a>) -> Option<Vec<(u16, Input<'a>)>> {
    let mut list = Vec::new();
    loop {
        match (input.u16()?, input.u16()?) {
            (SENTINEL, _) => return Some(list),
            (id, size) => list.push((id, input.part(size.into())?)),
        }
    }
}
