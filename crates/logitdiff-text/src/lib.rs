//! A detokeniser for logprobs, and an audit of logprob replies.
