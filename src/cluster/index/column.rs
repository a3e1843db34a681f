//! One amount for each node, searchable for the nodes that have too little.

use super::shared::{CHUNK, Chunked};
use super::topology::NodeSet;

#[derive(Clone, Default)]
pub struct Column {
    amounts: Chunked<i64>,
    /// The smallest amount in each block, by which a search skips most blocks.
    least: Vec<i64>,
}

impl Column {
    #[inline]
    pub fn get(&self, node: usize) -> i64 {
        self.amounts[node]
    }

    pub fn push_zero(&mut self) {
        self.amounts.grow();
        self.least.resize(self.amounts.chunks().len(), 0);
    }

    /// It wraps, so that booking a pod on and off always cancels.
    pub fn add(&mut self, node: usize, amount: i64) {
        if amount == 0 {
            return;
        }
        let before = self.amounts[node];
        let after = before.wrapping_add(amount);
        self.amounts[node] = after;
        let (block, least) = (&self.amounts.chunks()[node / CHUNK], &mut self.least[node / CHUNK]);
        if before == *least && after > before && !block.iter().rev().any(|&other| other == before) {
            *least = block.iter().copied().min().unwrap_or(0);
        }
        *least = after.min(*least);
    }

    /// Those of `among` that have less than `need`.
    pub fn below(&self, need: i64, among: &NodeSet) -> NodeSet {
        let short = |((amounts, &least), &wanted): ((&[i64; CHUNK], &i64), &usize)| match wanted != 0 && least < need {
            true => wanted & amounts.iter().rev().fold(0, |bits, &amount| bits << 1 | usize::from(amount < need)),
            false => 0,
        };
        let blocks = self.amounts.chunks().iter().map(AsRef::as_ref).zip(&self.least).zip(among.as_slice()).map(short);
        NodeSet::with_capacity_and_blocks(self.amounts.len(), blocks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_finds_what_a_scan_finds() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut column = Column::default();
        for nodes in 1..=200 {
            column.push_zero();
            column.add(nodes - 1, 100);
            column.add(rng.usize(..nodes), rng.i64(-120..60));
            let need = rng.i64(-10..130);
            let among = (0..nodes / 2).map(|_| rng.usize(..nodes)).collect::<NodeSet>();
            let scanned: Vec<_> = among.ones().filter(|&node| column.get(node) < need).collect();
            assert_eq!(column.below(need, &among).ones().collect::<Vec<_>>(), scanned);
        }
    }
}
