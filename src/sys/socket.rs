//! How much a UDP socket holds before it drops what comes.

use std::sync::LazyLock;

/// That of stock Linux. Assumed where the limit cannot be read.
const STOCK_BUFFER_BYTES: usize = 208 << 10;

/// This host's limit. Its peers are taken to have the same.
pub(crate) fn buffer_bytes() -> usize {
    static BYTES: LazyLock<usize> = LazyLock::new(|| {
        let text = std::fs::read_to_string("/proc/sys/net/core/rmem_max");
        let bytes = text.ok().and_then(|text| text.trim().parse().ok());
        bytes.unwrap_or(STOCK_BUFFER_BYTES)
    });
    *BYTES
}
