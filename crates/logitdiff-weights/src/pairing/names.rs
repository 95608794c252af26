//! What any tensor's name says, even a port's own: which layer and expert it is of, and perhaps what it is there.

/// The tensors that checkpoints agree on, whatever else they call them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Query,
    Key,
    Value,
    Output,
    Gate,
    Up,
    Down,
    FirstNorm,
    NormAfterAttention,
    Embeddings,
    Head,
}

const KINDS: [(Kind, &[&str]); 11] = [
    (Kind::Query, &["q_proj", "attn_q", "wq", "query"]),
    (Kind::Key, &["k_proj", "attn_k", "wk", "key"]),
    (Kind::Value, &["v_proj", "attn_v", "wv", "value"]),
    (Kind::Output, &["o_proj", "attn_output"]),
    (
        Kind::Gate,
        &["gate_proj", "ffn_gate", "ffn_gate_exps", "ffn_gate_shexp"],
    ),
    (Kind::Up, &["up_proj", "ffn_up", "ffn_up_exps", "ffn_up_shexp"]),
    (
        Kind::Down,
        &["down_proj", "ffn_down", "ffn_down_exps", "ffn_down_shexp"],
    ),
    (Kind::FirstNorm, &["input_layernorm", "attn_norm", "attention_norm"]),
    (Kind::NormAfterAttention, &["post_attention_layernorm"]),
    (
        Kind::Embeddings,
        &["embed_tokens", "token_embd", "tok_embeddings", "wte", "embed_in"],
    ),
    (Kind::Head, &["lm_head", "embed_out", "unembed"]),
];

pub struct Name {
    /// The name with # for its layer and its expert. Tensors that share it are siblings.
    pub role: String,
    /// Those numbers, and then its place along each axis of a stack.
    pub indices: Vec<i64>,
    pub kind: Option<Kind>,
}

impl Name {
    /// The first number is taken for the layer. Others, as in `ln_2`, belong to the role unless they count experts.
    pub fn of(name: &str, places_in_stack: &[usize]) -> Self {
        let (mut role, mut indices, mut start) = (String::new(), Vec::new(), 0);
        for part in name
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
        {
            let part = &name[start..start + part.len()];
            start += part.len();
            let counts_experts = role.trim_end_matches(['.', '/', '_', 's']).ends_with("expert");
            match part.parse::<u32>() {
                Ok(number) if indices.is_empty() || counts_experts => {
                    indices.push(number.into());
                    role.push('#');
                }
                _ => role += part,
            }
        }
        indices.extend(places_in_stack.iter().map(|&place| place as i64));
        let kind = if name == "output.weight" {
            Some(Kind::Head)
        } else {
            name.rsplit(['.', '/']).find_map(kind_of)
        };
        Self { role, indices, kind }
    }

    pub fn layer(&self) -> Option<usize> {
        self.indices
            .first()
            .filter(|_| self.role.contains('#'))
            .map(|&layer| layer as usize)
    }

    pub fn is_outside_the_layers(&self) -> bool {
        self.indices.is_empty()
    }

    /// The module that holds its own, such as the attention.
    pub fn parent(&self) -> &str {
        self.role.rsplitn(3, ['.', '/']).last().unwrap_or_default()
    }

    pub fn is_bias(&self) -> bool {
        self.role.ends_with("bias")
    }

    pub fn is_norm_weight(&self) -> bool {
        let role = self.role.to_lowercase();
        (role.contains("norm") || role.contains("ln_")) && !self.is_bias()
    }

    pub fn is_head(&self) -> bool {
        self.kind == Some(Kind::Head) && self.is_outside_the_layers() && !self.is_bias()
    }
}

fn kind_of(word: &str) -> Option<Kind> {
    KINDS
        .iter()
        .find(|(_, words)| words.contains(&word))
        .map(|&(kind, _)| kind)
}
