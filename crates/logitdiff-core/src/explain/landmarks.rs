//! Round numbers and periods, which point at a buffer, a window or a chunk of that size.

/// Whether engineers would choose this as a size.
pub fn is_round(size: u32) -> bool {
    size >= 8 && (size.is_power_of_two() || size.is_multiple_of(32) || size.is_multiple_of(100))
}

/// The distance that separates at least half of these sorted positions, if the others lie multiples of it apart.
pub fn period(positions: &[u32]) -> Option<u32> {
    let gaps: Vec<u32> = positions.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let period = *gaps.iter().min()?;
    if period <= 1 {
        return None;
    }
    let mut exact_gaps = 0;
    for &gap in &gaps {
        if gap % period != 0 {
            return None;
        }
        exact_gaps += usize::from(gap == period);
    }
    // Any two positions have a distance. It is a period only if they lie at the edges of chunks of a round size.
    let is_at_chunk_edges = is_round(period) && (positions[0] + 1) % period <= 1;
    let has_evidence = gaps.len() >= 2 || is_at_chunk_edges;
    (has_evidence && 2 * exact_gaps >= gaps.len()).then_some(period)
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
