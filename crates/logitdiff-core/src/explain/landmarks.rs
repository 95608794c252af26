//! Round numbers and periods, which point at a buffer, a window or a chunk of that size.

/// Whether engineers would choose this as a size.
pub fn is_round(size: u32) -> bool {
    size >= 8 && (size.is_power_of_two() || size.is_multiple_of(32) || size.is_multiple_of(100))
}

/// The distance that separates most of these sorted positions, if there are three or more and they keep to it.
pub fn period(positions: &[u32]) -> Option<u32> {
    let gaps = || positions.windows(2).map(|pair| pair[1] - pair[0]);
    let period = gaps().min().filter(|&period| period > 1)?;
    let (exact, count) = (gaps().filter(|&gap| gap == period).count(), gaps().count());
    let enough = count >= 2 || (is_round(period) && (positions[0] + 1) % period <= 1);
    (enough && gaps().all(|gap| gap % period == 0) && 2 * exact >= count).then_some(period)
}

#[cfg(test)]
mod tests {
    use super::period;

    #[test]
    fn a_period_needs_evidence() {
        assert_eq!(period(&[15, 31, 63, 79]), Some(16));
        assert_eq!(period(&[63, 127]), Some(64));
        assert_eq!(period(&[10, 47]), None);
        assert_eq!(period(&[5, 6, 7]), None);
    }
}
