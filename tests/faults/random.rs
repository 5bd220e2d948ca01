//! Numbers that a seed replays.

pub struct Random(pub u64);

impl Random {
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let product = u128::from(self.0) * u128::from(self.0 ^ 0xd1b5_4a32_d192_ed03);
        (product >> 64) as u64 ^ product as u64
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.word() % bound as u64) as usize
    }

    /// Below 2^`bits`, with every magnitude as likely as any other.
    pub fn scaled(&mut self, bits: usize) -> usize {
        let magnitude = 1 + self.below(bits);
        self.below(1 << magnitude)
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        let words = Vec::from_iter((0..count.div_ceil(8)).map(|_| self.word()));
        bytemuck::cast_slice(&words)[..count].to_vec()
    }
}
