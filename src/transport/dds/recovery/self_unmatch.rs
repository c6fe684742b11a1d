//! Makes a participant on loopback stop waiting for itself.
//!
//! rustdds matches a participant's reliable writers with its own readers, and with no multicast
//! has no route to them. Never acknowledged, each writer sends every other participant ten
//! heartbeats a second, for ever. Told that it has left, the participant drops those matches.

use std::io;
use std::net::{Ipv4Addr, UdpSocket};

use bytes::BufMut;
use rustdds::GUID;

const DATA: u8 = 0x15;
/// Little-endian, with inline QoS and a key.
const DATA_FLAGS: u8 = 0b1011;
const PARTICIPANT_READER: [u8; 4] = [0, 1, 0, 0xc7];
const PARTICIPANT_WRITER: [u8; 4] = [0, 1, 0, 0xc2];
const PID_SENTINEL: u16 = 0x01;
const PID_PARTICIPANT_GUID: u16 = 0x50;
const PID_STATUS_INFO: u16 = 0x71;
const DISPOSED_AND_UNREGISTERED: [u8; 4] = [0, 0, 0, 3];
const PL_CDR_LE: [u8; 4] = [0, 3, 0, 0];

/// Sends it to the participant's own discovery port alone. `number` rises with each.
pub(crate) fn send(own: GUID, port: u16, number: u32) -> io::Result<usize> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    socket.send_to(&datagram(own, number), (Ipv4Addr::LOCALHOST, port))
}

fn datagram(own: GUID, number: u32) -> Vec<u8> {
    let guid = own.to_bytes();
    let mut data = Vec::new();
    // No extra flags, and the inline QoS follows the next 16 bytes.
    data.put_u16_le(0);
    data.put_u16_le(16);
    data.put_slice(&PARTICIPANT_READER);
    data.put_slice(&PARTICIPANT_WRITER);
    data.put_u32_le(0);
    data.put_u32_le(number);
    put_list_of_one(&mut data, PID_STATUS_INFO, &DISPOSED_AND_UNREGISTERED);
    data.put_slice(&PL_CDR_LE);
    put_list_of_one(&mut data, PID_PARTICIPANT_GUID, &guid);

    // Version 2.3, of no stated vendor.
    let mut message = b"RTPS\x02\x03\0\0".to_vec();
    message.put_slice(&guid[..12]);
    message.put_slice(&[DATA, DATA_FLAGS]);
    message.put_u16_le(data.len() as u16);
    message.extend(data);
    message
}

fn put_list_of_one(out: &mut Vec<u8>, id: u16, value: &[u8]) {
    for (id, value) in [(id, value), (PID_SENTINEL, &[])] {
        out.put_u16_le(id);
        out.put_u16_le(value.len() as u16);
        out.put_slice(value);
    }
}
