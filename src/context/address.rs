//! The address that a process gives to those that it joins in an intercommunicator.

use super::directory::Process;
use crate::engine::ContextId;

/// Stands for a job's secret before other jobs, and does not reveal it.
pub(super) type Pass = [u8; 32];

pub(crate) struct Address {
    pub(super) process: Process,
    /// Its id for the new communicator.
    pub(crate) context_id: ContextId,
    pub(super) host: String,
    /// Its job goes on if it dies.
    pub(super) is_expendable: bool,
    /// This and `tcp` are empty among the ranks of one job.
    pub(super) pass: Vec<u8>,
    pub(super) tcp: Vec<u8>,
}

impl Address {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let Process { job, rank, node } = self.process;
        let numbers =
            [job, rank.into(), node.into(), self.context_id.bits(), self.is_expendable.into()];
        pack([bytemuck::bytes_of(&numbers), self.host.as_bytes(), &self.pass, &self.tcp])
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let [numbers, host, pass, tcp] = unpack(bytes)?.try_into().ok()?;
        let [job, rank, node, context_id, is_expendable]: [u64; 5] =
            bytemuck::try_pod_read_unaligned(numbers).ok()?;
        Some(Self {
            process: Process { job, rank: rank.try_into().ok()?, node: node.try_into().ok()? },
            context_id: Some(ContextId::from_bits(context_id)).filter(|id| id.is_numbered())?,
            host: String::from_utf8_lossy(host).into(),
            is_expendable: is_expendable != 0,
            pass: pass.into(),
            tcp: tcp.into(),
        })
    }
}

/// Joins `fields`, each after its length.
pub(crate) fn pack<'a>(fields: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for field in fields {
        bytes.extend((field.len() as u32).to_le_bytes());
        bytes.extend(field);
    }
    bytes
}

/// Undoes [`pack`].
pub(crate) fn unpack(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let (&length, rest) = bytes.split_first_chunk()?;
        let field;
        (field, bytes) = rest.split_at_checked(u32::from_le_bytes(length) as usize)?;
        fields.push(field);
    }
    Some(fields)
}
