//! Lets `tests/ofi/run` put a suite on ofi wherever it would use tcp.

use rmpi::Fabrics;

pub fn is_ofi() -> bool {
    std::env::var_os("RMPI_TEST_OFI").is_some()
}

/// `fabrics`, with ofi in place of tcp if `RMPI_TEST_OFI` is set.
pub fn chosen(fabrics: Fabrics) -> Fabrics {
    match fabrics {
        Fabrics::Tcp if is_ofi() => Fabrics::Ofi,
        Fabrics::ShmTcp if is_ofi() => Fabrics::ShmOfi,
        other => other,
    }
}
