//! Division by Webster's (Sainte-Laguë) method: each replica goes to the highest `weight / (2 * dealt + 1)`.
//!
//! Unlike largest remainders, it never lowers a share when the total rises.

use std::cmp::Ordering;

use flotilla_api::names::fnv1a;

/// One cluster's claim: it gets from `min` to `max` replicas.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub name: &'a str,
    pub weight: u64,
    pub min: u32,
    pub max: u32,
}

/// Divides `total` by weight, and returns the shares in the order of `weights`. `uid` is the template's.
pub fn apportion(total: u32, weights: &[(&str, u64)], uid: &str) -> Vec<u32> {
    let claim = |&(name, weight)| Claim { name, weight, min: 0, max: if weight == 0 { 0 } else { total } };
    deal(total, &weights.iter().map(claim).collect::<Vec<_>>(), uid)
}

/// Deals `total` replicas, or as near to that as the claims' limits allow.
///
/// Dealing one at a time would be linear in `total`, so this bisects for the quotient at which dealing stops.
pub fn deal(total: u32, claims: &[Claim], uid: &str) -> Vec<u32> {
    let dealt = |reach| claims.iter().map(|claim| u64::from(claim.share(reach))).sum::<u64>();
    // At this reach even a weight of 1 is served more than the total.
    let (mut low, mut high) = (0, (u128::from(total) + 1) << 65);
    // Within a step of this size, even the heaviest claim is served at most once.
    let step = (1 << 65) / claims.iter().map(Claim::weight).max().unwrap_or(1);
    while high - low > step {
        let middle = low + (high - low) / 2;
        if dealt(middle) <= total.into() { low = middle } else { high = middle }
    }
    let mut shares: Vec<_> = claims.iter().map(|claim| claim.share(low)).collect();

    // One step further each claim gains at most one replica, and not all of those are left.
    let left = u64::from(total).saturating_sub(dealt(low));
    let mut next: Vec<_> =
        claims.iter().zip(&mut shares).filter(|(claim, share)| claim.share(high) > **share).collect();
    // The UID decides the direction of ties, so that odd replicas do not all pile on the first cluster.
    let descending = !uid.is_empty() && fnv1a(uid) % 2 == 1;
    next.sort_by(|(a, a_share), (b, b_share)| {
        let by_name = if descending { b.name.cmp(a.name) } else { a.name.cmp(b.name) };
        compare_quotients((b, **b_share), (a, **a_share)).then(a_share.cmp(b_share)).then(by_name)
    });
    next.into_iter().zip(0..left).for_each(|((_, share), _)| *share += 1);
    shares
}

impl Claim<'_> {
    fn weight(&self) -> u128 {
        self.weight.max(1).into()
    }

    /// Its share once every quotient down to `2^64 / reach` has been served.
    fn share(&self, reach: u128) -> u32 {
        let served = (reach.saturating_mul(self.weight()) >> 64).div_ceil(2);
        u32::try_from(served).unwrap_or(u32::MAX).min(self.max).max(self.min)
    }
}

fn compare_quotients((a, a_share): (&Claim, u32), (b, b_share): (&Claim, u32)) -> Ordering {
    let divisor = |share| 2 * u128::from(share) + 1;
    (a.weight() * divisor(b_share)).cmp(&(b.weight() * divisor(a_share)))
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use proptest::prelude::*;

    use super::*;
    use crate::place::schedule::tests::seeded;

    #[test]
    fn known_divisions() {
        let (odd, even) = ("00000000-0000-0000-0000-000000000000", "00000000-0000-0000-0000-000000000001");
        let (most, heaviest) = (i32::MAX.unsigned_abs(), i64::MAX.unsigned_abs());
        let cases: [(u32, &[u64], &str, &[u32]); 9] = [
            (10, &[1, 2, 4], "", &[1, 3, 6]),
            (9, &[1, 3], "", &[2, 7]),
            (3, &[1, 1], odd, &[1, 2]),
            (3, &[1, 1], even, &[2, 1]),
            (2, &[2, 1], "", &[1, 1]),
            (5, &[17, 11, 6], "", &[2, 2, 1]),
            (4, &[0, 1], "", &[0, 4]),
            (most, &[1, 1], "", &[most / 2 + 1, most / 2]),
            (most, &[heaviest, 1, heaviest], "", &[most / 2 + 1, 0, most / 2]),
        ];
        for (total, weights, uid, expected) in cases {
            let named: Vec<_> = ["a", "b", "c"].into_iter().zip(weights.iter().copied()).collect();
            assert_eq!(apportion(total, &named, uid), expected, "{total} over {weights:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn equals_dealing_one_at_a_time(
            limits in prop::collection::vec((prop_oneof![1..12u64, 1..1_000_000u64], 0..4u32, 0..30u32), 1..6),
            extra in 0..60u32,
        ) {
            let named = ["a", "b", "c", "d", "e"].into_iter().zip(limits);
            let claims: Vec<_> = named.map(|(name, (weight, min, more))| Claim { name, weight, min, max: min + more }).collect();
            let mut shares: Vec<_> = claims.iter().map(|claim| claim.min).collect();
            let total = shares.iter().sum::<u32>() + extra;
            for _ in 0..extra {
                let quotient = |n: usize| (claims[n].weight as f64 / f64::from(2 * shares[n] + 1)).to_bits();
                let open = (0..claims.len()).filter(|&n| shares[n] < claims[n].max);
                if let Some(winner) = open.min_by_key(|&n| (Reverse(quotient(n)), shares[n], n)) {
                    shares[winner] += 1;
                }
            }
            prop_assert_eq!(deal(total, &claims, ""), shares);
        }
    }
}
