//! The names under which logitdiff itself stores a model's states.

/// A state that has a row for each position by definition. Any other name is the user's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OwnState {
    /// `layers.N`
    Block,
    /// `layers.N.attention`
    Attention,
    /// `layers.N.mlp`
    Mlp,
    /// `routers.N`
    Router,
    /// `gates.N`
    Gates,
}

impl OwnState {
    pub fn of(name: &str) -> Option<Self> {
        let parts: Vec<&str> = name.split('.').collect();
        parts.get(1)?.parse::<usize>().ok()?;
        match parts[..] {
            ["layers", _] => Some(Self::Block),
            ["layers", _, "attention"] => Some(Self::Attention),
            ["layers", _, "mlp"] => Some(Self::Mlp),
            ["routers", _] => Some(Self::Router),
            ["gates", _] => Some(Self::Gates),
            _ => None,
        }
    }
}
