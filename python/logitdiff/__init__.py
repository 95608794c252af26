"""Tells numeric noise from a bug in a language model's logits."""
